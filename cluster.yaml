# A CPU head and spot GPU workers on AWS. docs/clusters.md has the steps.
# Deploy cluster/aws-stack.yaml once, edit the four lines marked EDIT, then: ray up cluster.yaml
cluster_name: fewsweep
max_workers: 8                          # EDIT: the most GPU machines that you will pay for

provider:
  type: aws
  region: us-west-2                     # EDIT: the stack's region
  cache_stopped_nodes: false            # terminate idle workers; stopped ones still cost money

available_node_types:
  head:
    node_config:
      ImageId: &image ami-EDIT          # EDIT: the stack's output Image
      SecurityGroupIds: &group [sg-EDIT]  # EDIT: the stack's output SecurityGroup
      InstanceType: m6i.xlarge
      IamInstanceProfile: {Name: fewsweep-head}
      BlockDeviceMappings: &disk
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 200, VolumeType: gp3}}
    resources: {CPU: 0}                 # nothing trains on the head
    max_workers: 0
  gpu:
    node_config:
      ImageId: *image
      SecurityGroupIds: *group
      InstanceType: g5.xlarge           # one A10G and four CPUs, for four runs at once
      InstanceMarketOptions: {MarketType: spot}
      IamInstanceProfile: {Name: fewsweep-worker}
      BlockDeviceMappings: *disk
    resources: {}                       # Ray looks up the instance type's
    min_workers: 0

head_node_type: head
idle_timeout_minutes: 5
upscaling_speed: 8

auth:
  ssh_user: ubuntu
auth_mode: token

file_mounts:
  ~/fewsweep: .
rsync_exclude: ["**/.git", "**/.venv"]
rsync_filter: [.gitignore]
cluster_synced_files: [~/fewsweep-versions.txt]

initialization_commands:
  - sudo apt-get -o DPkg::Lock::Timeout=600 update -qq
  - sudo apt-get -o DPkg::Lock::Timeout=600 install -y -qq python3-venv tmux
setup_commands: []                      # Ray's default would install a nightly Ray
head_setup_commands:
  - bash ~/fewsweep/cluster/install.sh head
worker_setup_commands:
  - bash ~/fewsweep/cluster/install.sh worker

head_start_ray_commands:
  - ray stop
  - >-
    ulimit -n 65536; ray start --head --port=6379 --autoscaling-config=~/ray_bootstrap_config.yaml
    --dashboard-host=127.0.0.1 --disable-usage-stats
worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --address=$RAY_HEAD_IP:6379
