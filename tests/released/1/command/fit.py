import argparse
import random

parser = argparse.ArgumentParser()
parser.add_argument("--wide", action="store_true")
parser.add_argument("--lr", type=float)
parser.add_argument("--seed", type=int)
parser.add_argument("--out")
args = parser.parse_args()

noise = random.Random(f"{args.seed} {args.wide}")
for epoch in (1, 2, 3, 4):
    score = 0.7 + 0.1 * args.wide - abs(args.lr - 0.3) / 10 + noise.gauss(0, 0.005)
    print(f"epoch {epoch} val acc: {score:.4f} loss: {1 - score:.4f}")
print(f"test acc: {score - 0.02:.4f}")
with open(f"{args.out}/model.txt", "w") as file:
    file.write(f"{args.lr}\n")
