/* Stands in for libcuda.so.1 and libnvidia-ml.so.1. Every call reads the cards anew; see simulated_driver.py. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef unsigned long long Bytes;
typedef struct { unsigned pid; Bytes memory; unsigned gpu_instance, compute_instance; } Process;
typedef struct { int rank, mode, percent; Bytes used; unsigned counts[2]; Process processes[2][8]; } Card;
enum { COMPUTING, DRAWING };

static __thread Card cards[8];
static int visible[8], visible_count;

static int load(void) {
    FILE *file = fopen(getenv("SIMULATED_CARDS"), "r");
    int count = 0;
    for (Card *c = cards; fscanf(file, "%d %d %d %llu", &c->rank, &c->mode, &c->percent, &c->used) == 4; c++, count++)
        for (int kind = COMPUTING; kind <= DRAWING; kind++) {
            fscanf(file, "%u", &c->counts[kind]);
            for (Process *p = c->processes[kind]; p < c->processes[kind] + c->counts[kind]; p++)
                fscanf(file, "%u %llu", &p->pid, &p->memory);
        }
    fclose(file);
    return count;
}

/* A handle is the card's number plus one, and so is the first byte of its UUID. */
static Card *card(long handle) { load(); return &cards[handle - 1]; }
static int handle_of(const char *uuid) { unsigned first = 0; sscanf(uuid, "GPU-%2x", &first); return first; }

int nvmlInitWithFlags(int flags) { return 0; }
int nvmlShutdown(void) { return 0; }
int nvmlDeviceGetCount_v2(unsigned *count) { *count = load(); return 0; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, long *handle) { *handle = index + 1; return 0; }
int nvmlDeviceGetHandleByUUID(const char *uuid, long *handle) { *handle = handle_of(uuid); return 0; }
int nvmlDeviceGetIndex(long handle, unsigned *index) { *index = handle - 1; return 0; }
int nvmlDeviceGetName(long handle, char *name, unsigned size) { strcpy(name, "NVIDIA A100"); return 0; }
int nvmlDeviceGetComputeMode(long handle, int *mode) { *mode = card(handle)->mode; return 0; }
int nvmlDeviceGetUtilizationRates(long handle, unsigned *rates) { rates[0] = card(handle)->percent; return 0; }

int nvmlDeviceGetMemoryInfo(long handle, Bytes *memory) {
    memory[0] = 24ULL << 30, memory[2] = card(handle)->used, memory[1] = memory[0] - memory[2];
    return 0;
}

static int list(Card *c, int kind, unsigned *count, Process *processes) {
    unsigned room = *count;
    if ((*count = c->counts[kind]) > room) return 7; /* NVML_ERROR_INSUFFICIENT_SIZE */
    memcpy(processes, c->processes[kind], *count * sizeof(Process));
    return 0;
}
int nvmlDeviceGetComputeRunningProcesses_v3(long h, unsigned *n, Process *p) { return list(card(h), COMPUTING, n, p); }
int nvmlDeviceGetGraphicsRunningProcesses_v3(long h, unsigned *n, Process *p) { return list(card(h), DRAWING, n, p); }

/* CUDA numbers the cards by their rank, and reads CUDA_VISIBLE_DEVICES up to the first entry that names none. */
int cuInit(unsigned flags) {
    int count = load();
    char *named = getenv("CUDA_VISIBLE_DEVICES"), *rest = strdup(named ? named : "0,1,2,3,4,5,6,7"), *entry;
    while ((entry = strsep(&rest, ","))) {
        int rank = -1, found = handle_of(entry) - 1;
        sscanf(entry, "%d", &rank);
        for (int index = 0; index < count; index++)
            if (cards[index].rank == rank) found = index;
        if (found < 0 || found >= count) break;
        visible[visible_count++] = found;
    }
    return visible_count ? 0 : 100; /* CUDA_ERROR_NO_DEVICE */
}
int cuDeviceGetCount(int *count) { *count = visible_count; return 0; }
int cuDeviceGet(int *device, int ordinal) { *device = ordinal; return 0; }

int cuDeviceGetUuid(char *uuid, int device) {
    int serial = atoi(getenv("SIMULATED_SERIAL"));
    memset(uuid, 0, 16);
    uuid[0] = visible[device] + 1;
    for (int place = 15; serial; place--, serial >>= 8) uuid[place] = serial;
    return 0;
}
