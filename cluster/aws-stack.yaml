AWSTemplateFormatVersion: "2010-09-09"
Description: >-
  What cluster.yaml needs and Ray would not make: a security group with ssh closed to the world, and
  a role that lets workers reach the results bucket.

Parameters:
  Bucket:
    Type: String
    Description: An existing S3 bucket for results
  SshFrom:
    Type: String
    Description: The addresses that may log in, such as 203.0.113.7/32
  Image:
    Type: String
    Description: The machine image. The stack only remembers it, so that it stays the same
  HeadName:
    Type: String
    Description: The name of the head's instance profile. All regions share one set of these names
  WorkerName:
    Type: String
    Description: The same for the workers

Resources:
  Group:
    Type: AWS::EC2::SecurityGroup
    Properties:
      GroupDescription: fewsweep cluster
      SecurityGroupIngress:
        - {IpProtocol: tcp, FromPort: 22, ToPort: 22, CidrIp: {Ref: SshFrom}}
  WithinGroup:
    Type: AWS::EC2::SecurityGroupIngress
    Properties:
      GroupId: {"Fn::GetAtt": [Group, GroupId]}
      SourceSecurityGroupId: {"Fn::GetAtt": [Group, GroupId]}
      IpProtocol: "-1"

  Results:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: ["s3:ListBucket", "s3:GetObject", "s3:PutObject", "s3:DeleteObject", "s3:AbortMultipartUpload"]
            Resource: [{"Fn::Sub": "arn:aws:s3:::${Bucket}"}, {"Fn::Sub": "arn:aws:s3:::${Bucket}/*"}]
      Roles: [{Ref: HeadRole}, {Ref: WorkerRole}]
  WorkerRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: ec2.amazonaws.com}, Action: "sts:AssumeRole"}]
  HeadRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: ec2.amazonaws.com}, Action: "sts:AssumeRole"}]
      Policies:
        - PolicyName: start-workers
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - {Effect: Allow, Action: ["ec2:*", "iam:CreateServiceLinkedRole"], Resource: "*"}
              - {Effect: Allow, Action: "iam:PassRole", Resource: {"Fn::GetAtt": [WorkerRole, Arn]}}
  HeadProfile:
    Type: AWS::IAM::InstanceProfile
    Properties: {InstanceProfileName: {Ref: HeadName}, Roles: [{Ref: HeadRole}]}
  WorkerProfile:
    Type: AWS::IAM::InstanceProfile
    Properties: {InstanceProfileName: {Ref: WorkerName}, Roles: [{Ref: WorkerRole}]}

Outputs:
  Image:
    Value: {Ref: Image}
  SecurityGroup:
    Value: {"Fn::GetAtt": [Group, GroupId]}
