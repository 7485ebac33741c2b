# Your own machines, over ssh. Each needs rsync, tmux and the same Python (3.11 or later, with venv).
# One with a GPU also needs gcc and Python's headers. `fewsweep doctor` checks that.
# Edit the four lines marked EDIT, then, from the repository's root: ray up cluster/ssh.yaml
cluster_name: fewsweep

provider:
  type: local
  head_ip: 192.0.2.1                    # EDIT
  worker_ips: [192.0.2.2, 192.0.2.3]    # EDIT: may be empty
auth:
  ssh_user: me                          # EDIT
  ssh_private_key: ~/.ssh/fewsweep      # EDIT: it is copied to the head, so use one that opens only these machines
auth_mode: token

# Ray reads every file of a mount, even an excluded one. So the checkout is not mounted whole, with its .venv.
file_mounts:
  ~/fewsweep/pyproject.toml: pyproject.toml
  ~/fewsweep/README.md: README.md
  ~/fewsweep/cluster: cluster
  ~/fewsweep/fewsweep_io: fewsweep_io
  ~/fewsweep/learners: learners
  ~/fewsweep/orchestrator: orchestrator
  ~/fewsweep/search_spaces: search_spaces
  ~/fewsweep/examples: examples
  ~/fewsweep/benchmarks: benchmarks
  ~/fewsweep/tests: tests
  # ~/fewsweep/my_study: my_study       # add your own folders like this
rsync_exclude: ["**/.git", "**/.venv", "**/__pycache__"]
rsync_filter: [.gitignore]
cluster_synced_files: [~/fewsweep-versions.txt]

head_setup_commands:
  - bash ~/fewsweep/cluster/install.sh head
worker_setup_commands:
  - bash ~/fewsweep/cluster/install.sh worker

# `ray stop` ends every Ray process of this user on a machine.
# Ray 2.61's default autoscaler, v2, never starts the workers of the local provider.
head_start_ray_commands:
  - ray stop
  - >-
    RAY_enable_autoscaler_v2=0 ray start --head --port=6379 --autoscaling-config=~/ray_bootstrap_config.yaml
    --dashboard-host=127.0.0.1 --disable-usage-stats
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379
