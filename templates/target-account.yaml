# Written by `make target-template`. Do not edit it: change template.yaml or scripts/target_template.yaml.
# template.yaml gives the statements' reasons, and describes the parameters that have no description here.
# Give those parameters the values that the deployment has.
AWSTemplateFormatVersion: '2010-09-09'
Description: Lets a Poolkeeper deployment manage node pools in this account, and forwards this region's events to it
Parameters:
  HomeAccountId: {Type: String, AllowedPattern: '[0-9]{12}', Description: The account in which Poolkeeper is deployed}
  HomeRegion: {Type: String, AllowedPattern: '[a-z]+(-[a-z]+)+-[0-9]+', Description: The region in which Poolkeeper is deployed}
  Deployment: {Type: String, Default: poolkeeper, AllowedPattern: '[A-Za-z][A-Za-z0-9-]{0,38}', Description: The name of Poolkeeper's stack}
  ExternalId: {Type: String, Default: '', AllowedPattern: '([\w+=,.@:/-]{2,256})?', Description: 'The deployment''s ExternalId, if it was given one'}
  RolesRegion: {Type: String, Default: '', AllowedPattern: '([a-z]+(-[a-z]+)+-[0-9]+)?', Description: 'Roles are global, so of several stacks in one account only the one in this region makes them. If empty, this stack does'}
  ForwardEvents:
    Type: String
    Default: 'true'
    AllowedValues: ['true', 'false']
    Description: Without events Poolkeeper polls, which is slower
  PermissionsBoundary: {Type: String, Default: '', AllowedPattern: '([\w+=,.@-]+(/[\w+=,.@-]+)*)?'}
  ExtraNodeActions: {Type: String, Default: '', AllowedPattern: '([a-z0-9-]+:[A-Za-z0-9*]+(,[a-z0-9-]+:[A-Za-z0-9*]+)*)?'}
  OwnRolePath: {Type: String, Default: /, AllowedPattern: '(/[\w+=,.@-]+)*/'}
  RolePath: {Type: String, Default: /poolkeeper-clusters/, AllowedPattern: '(?!.*/poolkeeper/)(/[\w+=,.@-]+)+/', ConstraintDescription: 'must be an IAM path other than /, without the part /poolkeeper/, which holds our own roles'}
  AllowedNodeRoles: {Type: String, Default: '', AllowedPattern: '(arn:[^, ]+:role/[^, ]+(,arn:[^, ]+:role/[^, ]+)*)?'}
  AllowedNodePolicies: {Type: String, Default: '', AllowedPattern: '(arn:[^, ]+:policy/[^, ]+(,arn:[^, ]+:policy/[^, ]+)*)?'}
  BorrowClusterAdmin:
    Type: String
    Default: 'true'
    AllowedValues: ['true', 'false']
  AdoptableGroups: {Type: String, Default: 'eksctl-*,eks-*', AllowedPattern: '[\w.*-]+(,[\w.*-]+)*'}
  ManageClusters:
    Type: String
    Default: 'true'
    AllowedValues: ['true', 'false']
  DecommissionClusters:
    Type: String
    Default: 'false'
    AllowedValues: ['true', 'false']
  DocumentRights:
    Type: String
    Default: none
    AllowedValues: [none, granted, cluster-admin]
  WorkloadBoundary: {Type: String, Default: '', AllowedPattern: '([\w+=,.@-]+(/[\w+=,.@-]+)*)?'}
  AllowedWorkloadRoles: {Type: String, Default: '', AllowedPattern: '(arn:[^, ]+:role/[^, ]+(,arn:[^, ]+:role/[^, ]+)*)?'}
Rules:
  DecommissioningIsPartOfManaging:
    RuleCondition: !Equals [!Ref 'DecommissionClusters', 'true']
    Assertions:
    - Assert: !Equals [!Ref 'ManageClusters', 'true']
      AssertDescription: DecommissionClusters needs ManageClusters
  AddedPoliciesMustPassTheBoundary:
    RuleCondition: !Not [!Equals [!Ref 'AllowedNodePolicies', '']]
    Assertions:
    - Assert: !Or [!Not [!Equals [!Ref 'PermissionsBoundary', '']], !Not [!Equals [!Ref 'ExtraNodeActions', '']]]
      AssertDescription: Our boundary would cancel what AllowedNodePolicies grant. List their actions in ExtraNodeActions, or give your own PermissionsBoundary
Conditions:
  InHomeAccount: !Equals [!Ref 'HomeAccountId', !Ref 'AWS::AccountId']
  MakesRoles: !And [!Not [!Condition 'InHomeAccount'], !Or [!Equals [!Ref 'RolesRegion', ''], !Equals [!Ref 'RolesRegion', !Ref 'AWS::Region']]]
  Forwards: !And [!Equals [!Ref 'ForwardEvents', 'true'], !Not [!And [!Condition 'InHomeAccount', !Equals [!Ref 'HomeRegion', !Ref 'AWS::Region']]]]
  MakesBoundary: !And [!Condition 'MakesRoles', !Not [!Condition 'HasBoundary']]
  MakesClustersPolicy: !And [!Condition 'MakesRoles', !Condition 'ManagesClusters']
  MakesWorkloadsPolicy: !And [!Condition 'MakesRoles', !Condition 'AppliesDocuments']
  HasBoundary: !Not [!Equals [!Ref 'PermissionsBoundary', '']]
  HasExtraNodeActions: !Not [!Equals [!Ref 'ExtraNodeActions', '']]
  HasNodeRoles: !Not [!Equals [!Ref 'AllowedNodeRoles', '']]
  BorrowsAdmin: !Equals [!Ref 'BorrowClusterAdmin', 'true']
  ManagesClusters: !Equals [!Ref 'ManageClusters', 'true']
  Decommissions: !Equals [!Ref 'DecommissionClusters', 'true']
  AppliesDocuments: !Not [!Equals [!Ref 'DocumentRights', none]]
  DocumentsAreAdmin: !Equals [!Ref 'DocumentRights', cluster-admin]
  HasWorkloadBoundary: !Not [!Equals [!Ref 'WorkloadBoundary', '']]
  HasWorkloadRoles: !Not [!Equals [!Ref 'AllowedWorkloadRoles', '']]
  HasExternalId: !Not [!Equals [!Ref 'ExternalId', '']]
Resources:
  ForwardStackEvents:
    Type: AWS::Events::Rule
    Condition: Forwards
    Properties:
      Description: Tells Poolkeeper that one of its stacks changed
      State: ENABLED
      EventPattern:
        source: [aws.cloudformation]
        detail-type: [CloudFormation Stack Status Change]
        detail:
          stack-id:
          - {prefix: !Sub 'arn:${AWS::Partition}:cloudformation:${AWS::Region}:${AWS::AccountId}:stack/poolkeeper-'}
      Targets:
      - {Id: poolkeeper, Arn: !Sub 'arn:${AWS::Partition}:events:${HomeRegion}:${HomeAccountId}:event-bus/${Deployment}', RoleArn: !GetAtt 'ForwardingRole.Arn'}
  ForwardSpotNotices:
    Type: AWS::Events::Rule
    Condition: Forwards
    Properties:
      EventPattern:
        source: [aws.ec2]
        detail-type: [EC2 Spot Instance Interruption Warning, EC2 Instance Rebalance Recommendation]
      Targets:
      - {Id: poolkeeper, Arn: !Sub 'arn:${AWS::Partition}:events:${HomeRegion}:${HomeAccountId}:event-bus/${Deployment}', RoleArn: !GetAtt 'ForwardingRole.Arn'}
  ForwardTerminations:
    Type: AWS::Events::Rule
    Condition: Forwards
    Properties:
      EventPattern:
        source: [aws.autoscaling]
        detail-type: [EC2 Instance-terminate Lifecycle Action]
        detail:
          LifecycleHookName: [poolkeeper-drain]
      Targets:
      - {Id: poolkeeper, Arn: !Sub 'arn:${AWS::Partition}:events:${HomeRegion}:${HomeAccountId}:event-bus/${Deployment}', RoleArn: !GetAtt 'ForwardingRole.Arn'}
  ForwardingRole:
    Type: AWS::IAM::Role
    Condition: Forwards
    Properties:
      Path: !Sub '${OwnRolePath}poolkeeper/'
      PermissionsBoundary: !If [HasBoundary, !Sub 'arn:${AWS::Partition}:iam::${AWS::AccountId}:policy/${PermissionsBoundary}', !Ref 'AWS::NoValue']
      AssumeRolePolicyDocument:
        Version: '2012-10-17'
        Statement:
        - {Effect: Allow, Principal: {Service: events.amazonaws.com}, Action: 'sts:AssumeRole'}
      Policies:
      - PolicyName: forward
        PolicyDocument:
          Version: '2012-10-17'
          Statement:
          - {Effect: Allow, Action: 'events:PutEvents', Resource: !Sub 'arn:${AWS::Partition}:events:${HomeRegion}:${HomeAccountId}:event-bus/${Deployment}'}
  TargetRole:
    Type: AWS::IAM::Role
    Condition: MakesRoles
    Properties:
      RoleName: !Sub 'poolkeeper-target-${Deployment}'
      Path: !Sub '${OwnRolePath}poolkeeper/'
      PermissionsBoundary: !If [HasBoundary, !Sub 'arn:${AWS::Partition}:iam::${AWS::AccountId}:policy/${PermissionsBoundary}', !Ref 'AWS::NoValue']
      AssumeRolePolicyDocument:
        Version: '2012-10-17'
        Statement:
        - {Effect: Allow, Principal: {AWS: !Sub 'arn:${AWS::Partition}:iam::${HomeAccountId}:root'}, Action: 'sts:AssumeRole', Condition: {ArnLike: {'aws:PrincipalArn': !Sub 'arn:${AWS::Partition}:iam::${HomeAccountId}:role${OwnRolePath}poolkeeper/${Deployment}/*'}, StringEquals: {'sts:ExternalId': !If [HasExternalId, !Ref 'ExternalId', !Sub '${HomeAccountId}:${HomeRegion}:${Deployment}'], 'aws:RequestTag/poolkeeper-access': [read, plan, write]}}}
        - {Effect: Allow, Principal: {AWS: !Sub 'arn:${AWS::Partition}:iam::${HomeAccountId}:root'}, Action: 'sts:TagSession', Condition: {ArnLike: {'aws:PrincipalArn': !Sub 'arn:${AWS::Partition}:iam::${HomeAccountId}:role${OwnRolePath}poolkeeper/${Deployment}/*'}, 'ForAllValues:StringEquals': {'aws:TagKeys': poolkeeper-access}}}
      ManagedPolicyArns: [!Ref 'ReadPolicy', !Ref 'PlanPolicy', !Ref 'WriteStacksPolicy', !Ref 'WriteNodesPolicy', !Ref 'WriteClustersPolicy', !Ref 'ChecksAndLaunchesPolicy']
  NodeBoundary:
    Type: AWS::IAM::ManagedPolicy
    Condition: MakesBoundary
    Properties:
      Path: /poolkeeper-nodes/
      PolicyDocument:
        Version: '2012-10-17'
        Statement:
        - {Effect: Allow, Action: ['ec2:AssignIpv6Addresses', 'ec2:AssignPrivateIpAddresses', 'ec2:AttachNetworkInterface', 'ec2:CreateNetworkInterface', 'ec2:DeleteNetworkInterface', 'ec2:Describe*', 'ec2:DetachNetworkInterface', 'ec2:ModifyNetworkInterfaceAttribute', 'ec2:UnassignPrivateIpAddresses', 'ec2messages:AcknowledgeMessage', 'ec2messages:DeleteMessage', 'ec2messages:FailMessage', 'ec2messages:Get*', 'ec2messages:SendReply', 'ecr:BatchGetImage', 'ecr:BatchImportUpstreamImage', 'ecr:GetAuthorizationToken', 'ecr:GetDownloadUrlForLayer', 'eks-auth:AssumeRoleForPodIdentity', 'eks:DescribeCluster', 'ssm:UpdateInstanceInformation', 'ssmmessages:Create*Channel', 'ssmmessages:Open*Channel'], Resource: '*'}
        - {Effect: Allow, Action: 'signin:CreateBearerToken', Resource: !Sub 'arn:${AWS::Partition}:signin:*:*:service-principal/ecr.amazonaws.com'}
        - {Effect: Allow, Action: 'ec2:CreateTags', Resource: !Sub 'arn:${AWS::Partition}:ec2:*:*:network-interface/*'}
        - {Effect: Allow, Action: 's3:GetObject', Resource: !Sub 'arn:${AWS::Partition}:s3:::poolkeeper-cluster-*/*'}
        - {Effect: Allow, Action: 'kms:Decrypt', Resource: '*', Condition: {StringLike: {'kms:ViaService': s3.*}}}
        - !If [HasExtraNodeActions, {Effect: Allow, Action: !Split [',', !Ref 'ExtraNodeActions'], Resource: '*'}, !Ref 'AWS::NoValue']
      ManagedPolicyName: !Sub 'poolkeeper-nodes-${Deployment}'
  ControlPlaneBoundary:
    Type: AWS::IAM::ManagedPolicy
    Condition: MakesBoundary
    Properties:
      Path: /poolkeeper-control-planes/
      PolicyDocument:
        Version: '2012-10-17'
        Statement:
        - {Effect: Allow, Action: ['autoscaling:DescribeAutoScalingGroups', 'autoscaling:UpdateAutoScalingGroup', 'ec2:*NetworkInterface*', 'ec2:*PrivateIpAddresses', 'ec2:*SecurityGroup', 'ec2:*SecurityGroupIngress', 'ec2:*Volume', 'ec2:CreateRoute', 'ec2:CreateTags', 'ec2:DeleteRoute', 'ec2:Describe*', 'ec2:ModifyInstanceAttribute', 'elasticloadbalancing:*Listener*', 'elasticloadbalancing:*LoadBalancer*', 'elasticloadbalancing:*Target*', 'elasticloadbalancing:AddTags', 'elasticloadbalancing:ConfigureHealthCheck', 'kms:DescribeKey'], Resource: '*'}
        - {Effect: Allow, Action: 'iam:CreateServiceLinkedRole', Resource: '*', Condition: {StringEquals: {'iam:AWSServiceName': elasticloadbalancing.amazonaws.com}}}
        - {Effect: Allow, Action: ['kms:Decrypt', 'kms:Encrypt', 'kms:ListGrants'], Resource: '*', Condition: {'Null': {'aws:ResourceTag/poolkeeper.io/secrets': 'false'}}}
      ManagedPolicyName: !Sub 'poolkeeper-control-planes-${Deployment}'
  StackRole:
    Type: AWS::IAM::Role
    Condition: MakesRoles
    Properties:
      Path: !Sub '${OwnRolePath}poolkeeper/'
      PermissionsBoundary: !If [HasBoundary, !Sub 'arn:${AWS::Partition}:iam::${AWS::AccountId}:policy/${PermissionsBoundary}', !Ref 'AWS::NoValue']
      AssumeRolePolicyDocument:
        Version: '2012-10-17'
        Statement:
        - {Effect: Allow, Principal: {Service: cloudformation.amazonaws.com}, Action: 'sts:AssumeRole'}
      ManagedPolicyArns:
      - !If [MakesClustersPolicy, !Ref 'StackRoleClustersPolicy', !Ref 'AWS::NoValue']
      - !If [MakesWorkloadsPolicy, !Ref 'StackRoleWorkloadsPolicy', !Ref 'AWS::NoValue']
      Policies:
      - PolicyName: stacks
        PolicyDocument:
          Version: '2012-10-17'
          Statement:
          - {Sid: Read, Effect: Allow, Action: ['autoscaling:Describe*', 'ec2:Describe*', 'eks:DescribeAccessEntry', 'eks:DescribeNodegroup', 'eks:DescribeUpdate', 'eks:ListAssociatedAccessPolicies', 'eks:ListUpdates', 'elasticloadbalancing:Describe*', 'iam:GetInstanceProfile', 'iam:GetRole', 'iam:GetRolePolicy', 'iam:ListAttachedRolePolicies', 'iam:ListRolePolicies'], Resource: '*'}
          - {Sid: Groups, Effect: Allow, Action: ['autoscaling:AttachLoadBalancerTargetGroups', 'autoscaling:AttachTrafficSources', 'autoscaling:CreateAutoScalingGroup', 'autoscaling:CreateOrUpdateTags', 'autoscaling:DeleteAutoScalingGroup', 'autoscaling:DeleteTags', 'autoscaling:DetachLoadBalancerTargetGroups', 'autoscaling:DetachTrafficSources', 'autoscaling:UpdateAutoScalingGroup'], Resource: !Sub 'arn:${AWS::Partition}:autoscaling:*:${AWS::AccountId}:autoScalingGroup:*:autoScalingGroupName/poolkeeper-*'}
          - {Sid: CreateTagged, Effect: Allow, Action: ['ec2:CreateLaunchTemplate', 'ec2:CreateSecurityGroup', 'eks:CreateNodegroup', 'eks:TagResource', 'kms:CreateKey'], Resource: '*', Condition: {'Null': {'aws:RequestTag/poolkeeper.io/cluster': 'false'}}}
          - {Sid: PlaceSecurityGroups, Effect: Allow, Action: 'ec2:CreateSecurityGroup', Resource: !Sub 'arn:${AWS::Partition}:ec2:*:*:vpc/*'}
          - {Sid: TagNewKeys, Effect: Allow, Action: 'kms:TagResource', Resource: '*', Condition: {'Null': {'aws:RequestTag/poolkeeper.io/cluster': 'false', 'kms:ResourceAliases': 'true'}}}
          - {Sid: FinishNewKeys, Effect: Allow, Action: ['kms:DescribeKey', 'kms:EnableKeyRotation', 'kms:GetKeyPolicy', 'kms:GetKeyRotationStatus', 'kms:ListResourceTags'], Resource: !Sub 'arn:${AWS::Partition}:kms:*:${AWS::AccountId}:key/*'}
          - {Sid: ChangeTagged, Effect: Allow, Action: ['ec2:AuthorizeSecurityGroupEgress', 'ec2:AuthorizeSecurityGroupIngress', 'ec2:CreateLaunchTemplateVersion', 'ec2:CreateTags', 'ec2:DeleteLaunchTemplate', 'ec2:DeleteSecurityGroup', 'ec2:DeleteTags', 'ec2:RevokeSecurityGroupEgress', 'ec2:RevokeSecurityGroupIngress', 'ec2:UpdateSecurityGroupRuleDescriptions*', 'kms:PutKeyPolicy', 'kms:ScheduleKeyDeletion', 'kms:UntagResource'], Resource: '*', Condition: {'Null': {'aws:ResourceTag/poolkeeper.io/cluster': 'false'}}}
          - {Sid: LaunchTaggedInstances, Effect: Allow, Action: 'ec2:RunInstances', Resource: !Sub 'arn:${AWS::Partition}:ec2:*:${AWS::AccountId}:instance/*', Condition: {'Null': {'aws:RequestTag/poolkeeper.io/pool': 'false'}}}
          - {Sid: LaunchWithWhatAPoolNames, Effect: Allow, Action: 'ec2:RunInstances', NotResource: !Sub 'arn:${AWS::Partition}:ec2:*:*:instance/*'}
          - {Sid: TagAtLaunch, Effect: Allow, Action: 'ec2:CreateTags', Resource: '*', Condition: {StringEquals: {'ec2:CreateAction': [CreateLaunchTemplate, CreateSecurityGroup, RunInstances]}}}
          - {Sid: PassNodeRoles, Effect: Allow, Action: 'iam:PassRole', Resource: !If [HasNodeRoles, !Split [',', !Sub 'arn:${AWS::Partition}:iam::${AWS::AccountId}:role${RolePath}poolkeeper-*,${AllowedNodeRoles}'], !Sub 'arn:${AWS::Partition}:iam::${AWS::AccountId}:role${RolePath}poolkeeper-*'], Condition: {StringEquals: {'iam:PassedToService': [ec2.amazonaws.com, ec2.amazonaws.com.cn, eks.amazonaws.com, eks-nodegroup.amazonaws.com]}}}
          - {Sid: ManagedGroups, Effect: Allow, Action: ['eks:DeleteNodegroup', 'eks:TagResource', 'eks:UntagResource', 'eks:UpdateNodegroupConfig'], Resource: !Sub 'arn:${AWS::Partition}:eks:*:${AWS::AccountId}:nodegroup/*/poolkeeper-*'}
          - {Sid: AccessEntries, Effect: Allow, Action: ['eks:CreateAccessEntry', 'eks:DeleteAccessEntry'], Resource: '*', Condition: {StringLike: {'eks:principalArn': !Split [',', !Sub 'arn:${AWS::Partition}:iam::${AWS::AccountId}:role${RolePath}poolkeeper-*,${AllowedNodeRoles}']}, 'ForAllValues:StringLike': {'eks:kubernetesGroups': [poolkeeper, poolkeeper-readers, poolkeeper-documents, 'system:nodes', 'system:bootstrappers', 'eks:kube-proxy-windows']}, StringLikeIfExists: {'eks:username': ['', 'system:node:*', !Sub 'arn:${AWS::Partition}:sts::*:assumed-role/poolkeeper-*']}}}
          - {Sid: OurAccessEntries, Effect: Allow, Action: ['eks:DeleteAccessEntry', 'eks:TagResource', 'eks:UntagResource'], Resource: !Sub 'arn:${AWS::Partition}:eks:*:${AWS::AccountId}:access-entry/*/role/${AWS::AccountId}/*poolkeeper-*'}
          - {Sid: GrantWithinTheBoundary, Effect: Allow, Action: ['iam:CreateRole', 'iam:PutRolePermissionsBoundary', 'iam:PutRolePolicy'], Resource: !Sub 'arn:${AWS::Partition}:iam::${AWS::AccountId}:role${RolePath}poolkeeper-*', Condition: {StringLike: {'iam:PermissionsBoundary': !If [HasBoundary, !Sub 'arn:${AWS::Partition}:iam::${AWS::AccountId}:policy/${PermissionsBoundary}', !Sub 'arn:${AWS::Partition}:iam::${AWS::AccountId}:policy/poolkeeper-nodes/*']}}}
          - {Sid: AttachListedPolicies, Effect: Allow, Action: 'iam:AttachRolePolicy', Resource: !Sub 'arn:${AWS::Partition}:iam::${AWS::AccountId}:role${RolePath}poolkeeper-*', Condition: {StringLike: {'iam:PermissionsBoundary': !If [HasBoundary, !Sub 'arn:${AWS::Partition}:iam::${AWS::AccountId}:policy/${PermissionsBoundary}', !Sub 'arn:${AWS::Partition}:iam::${AWS::AccountId}:policy/poolkeeper-nodes/*'], 'iam:PolicyARN': !Split [',', !Sub 'arn:${AWS::Partition}:iam::aws:policy/AmazonEKSWorkerNodePolicy,arn:${AWS::Partition}:iam::aws:policy/AmazonEC2ContainerRegistryPullOnly,arn:${AWS::Partition}:iam::aws:policy/AmazonEKS_CNI_Policy,${AllowedNodePolicies}']}}}
          - {Sid: Roles, Effect: Allow, Action: ['iam:AddRoleToInstanceProfile', 'iam:CreateInstanceProfile', 'iam:DeleteInstanceProfile', 'iam:DeleteRole', 'iam:DeleteRolePolicy', 'iam:DetachRolePolicy', 'iam:RemoveRoleFromInstanceProfile', 'iam:TagRole', 'iam:UntagRole', 'iam:UpdateAssumeRolePolicy'], Resource: [!Sub 'arn:${AWS::Partition}:iam::${AWS::AccountId}:role${RolePath}poolkeeper-*', !Sub 'arn:${AWS::Partition}:iam::${AWS::AccountId}:instance-profile${RolePath}poolkeeper-*']}
          - {Sid: RolesNeverMade, Effect: Allow, Action: ['iam:DeleteInstanceProfile', 'iam:DeleteRole', 'iam:DeleteRolePolicy', 'iam:DetachRolePolicy', 'iam:RemoveRoleFromInstanceProfile'], Resource: [!Sub 'arn:${AWS::Partition}:iam::*:role/poolkeeper-cluster-*', !Sub 'arn:${AWS::Partition}:iam::*:role/poolkeeper-documents-*', !Sub 'arn:${AWS::Partition}:iam::*:role/poolkeeper-workload-*', !Sub 'arn:${AWS::Partition}:iam::*:instance-profile/poolkeeper-cluster-*']}
          - {Sid: ServiceLinkedRoles, Effect: Allow, Action: 'iam:CreateServiceLinkedRole', Resource: !Sub 'arn:${AWS::Partition}:iam::${AWS::AccountId}:role/aws-service-role/*', Condition: {StringEquals: {'iam:AWSServiceName': [autoscaling.amazonaws.com, eks.amazonaws.com, eks-nodegroup.amazonaws.com, spot.amazonaws.com]}}}
          - {Sid: Buckets, Effect: Allow, Action: ['s3:CreateBucket', 's3:DeleteBucket', 's3:DeleteBucketPolicy', 's3:Get*Configuration', 's3:GetBucket*', 's3:ListBucket', 's3:ListTagsForResource', 's3:PutBucketPolicy', 's3:PutBucketPublicAccessBlock', 's3:PutBucketTagging', 's3:PutLifecycleConfiguration', 's3:TagResource', 's3:UntagResource'], Resource: !Sub 'arn:${AWS::Partition}:s3:::poolkeeper-cluster-*'}
      RoleName: !Sub 'poolkeeper-target-${Deployment}-stacks'
  StackRoleClustersPolicy:
    Type: AWS::IAM::ManagedPolicy
    Condition: MakesClustersPolicy
    Properties:
      PolicyDocument:
        Version: '2012-10-17'
        Statement:
        - {Sid: CreateClusters, Effect: Allow, Action: 'eks:CreateCluster', Resource: '*', Condition: {Bool: {'eks:bootstrapClusterCreatorAdminPermissions': 'false'}, 'Null': {'aws:RequestTag/poolkeeper.io/cluster': 'false'}}}
        - {Sid: MakeClusterRoles, Effect: Allow, Action: ['iam:AttachRolePolicy', 'iam:CreateRole', 'iam:PutRolePermissionsBoundary', 'iam:PutRolePolicy'], Resource: !Sub 'arn:${AWS::Partition}:iam::${AWS::AccountId}:role${RolePath}poolkeeper-cluster-*', Condition: {StringLike: {'iam:PermissionsBoundary': !If [HasBoundary, !Sub 'arn:${AWS::Partition}:iam::${AWS::AccountId}:policy/${PermissionsBoundary}', [!Sub 'arn:${AWS::Partition}:iam::${AWS::AccountId}:policy/poolkeeper-control-planes/*', !Sub 'arn:${AWS::Partition}:iam::aws:policy/AmazonEKSClusterPolicy']]}, StringEqualsIfExists: {'iam:PolicyARN': [!Sub 'arn:${AWS::Partition}:iam::aws:policy/AmazonEKSClusterPolicy', !Sub 'arn:${AWS::Partition}:iam::aws:policy/AmazonEKSVPCResourceController']}}}
        - {Sid: EncryptSecrets, Effect: Allow, Action: 'kms:CreateGrant', Resource: '*', Condition: {'Null': {'aws:ResourceTag/poolkeeper.io/secrets': 'false'}}}
        - {Sid: WatchClusters, Effect: Allow, Action: 'eks:DescribeCluster', Resource: '*'}
        - {Sid: CreateNetworks, Effect: Allow, Action: ['ec2:AllocateAddress', 'ec2:CreateInternetGateway', 'ec2:CreateNatGateway', 'ec2:CreateRouteTable', 'ec2:CreateSubnet', 'ec2:CreateVpc'], Resource: '*', Condition: {'Null': {'aws:RequestTag/poolkeeper.io/cluster': 'false'}}}
        - {Sid: TagNewNetworks, Effect: Allow, Action: 'ec2:CreateTags', Resource: '*', Condition: {StringLike: {'ec2:CreateAction': [AllocateAddress, Create*]}}}
        - {Sid: ChangeOurClusters, Effect: Allow, Action: ['ec2:AssociateRouteTable', 'ec2:AttachInternetGateway', 'ec2:CreateNatGateway', 'ec2:CreateRoute', 'ec2:CreateRouteTable', 'ec2:CreateSubnet', 'ec2:DeleteInternetGateway', 'ec2:DeleteNatGateway', 'ec2:DeleteRoute', 'ec2:DeleteRouteTable', 'ec2:DeleteSubnet', 'ec2:DeleteVpc', 'ec2:DetachInternetGateway', 'ec2:DisassociateAddress', 'ec2:DisassociateRouteTable', 'ec2:ModifySubnetAttribute', 'ec2:ModifyVpcAttribute', 'ec2:ReleaseAddress', 'ec2:ReplaceRoute', 'ec2:ReplaceRouteTableAssociation', 'eks:DeleteCluster', 'eks:TagResource', 'eks:UntagResource', 'eks:UpdateClusterConfig'], Resource: '*', Condition: {'Null': {'aws:ResourceTag/poolkeeper.io/cluster': 'false'}}}
        - !If [Decommissions, {Sid: RemoveEksctlIdentities, Effect: Allow, Action: ['eks:DeleteAccessEntry', 'iam:DeleteInstanceProfile', 'iam:DeleteRole', 'iam:DeleteRolePolicy', 'iam:DetachRolePolicy', 'iam:RemoveRoleFromInstanceProfile'], Resource: [!Sub 'arn:${AWS::Partition}:eks:*:${AWS::AccountId}:access-entry/*/role/${AWS::AccountId}/eksctl-*', !Sub 'arn:${AWS::Partition}:iam::${AWS::AccountId}:role/eksctl-*', !Sub 'arn:${AWS::Partition}:iam::${AWS::AccountId}:role/EKS-*', !Sub 'arn:${AWS::Partition}:iam::${AWS::AccountId}:instance-profile/eksctl-*', !Sub 'arn:${AWS::Partition}:iam::${AWS::AccountId}:instance-profile/EKS-*']}, !Ref 'AWS::NoValue']
        - !If [Decommissions, {Sid: RemoveEksctlGroups, Effect: Allow, Action: ['autoscaling:DeleteAutoScalingGroup', 'autoscaling:DeleteLaunchConfiguration', 'autoscaling:UpdateAutoScalingGroup'], Resource: [!Sub 'arn:${AWS::Partition}:autoscaling:*:${AWS::AccountId}:*Name/eksctl-*', !Sub 'arn:${AWS::Partition}:autoscaling:*:${AWS::AccountId}:*Name/EKS-*']}, !Ref 'AWS::NoValue']
        - !If [Decommissions, {Sid: RemoveEksctlNetworks, Effect: Allow, Action: ['ec2:DeleteInternetGateway', 'ec2:DeleteRoute', 'ec2:DeleteRouteTable', 'ec2:DeleteSubnet', 'ec2:DeleteVpc', 'ec2:DetachInternetGateway', 'ec2:DisassociateRouteTable'], Resource: '*', Condition: {'Null': {'aws:ResourceTag/eksctl.cluster.k8s.io/v1alpha1/cluster-name': 'false'}, StringLike: {'aws:ResourceTag/aws:cloudformation:stack-name': EKS-*-VPC}}}, !Ref 'AWS::NoValue']
        - !If [Decommissions, {Sid: RemoveWhatEksctlLeftUntagged, Effect: Allow, Action: ['ec2:DeleteLaunchTemplate', 'ec2:DeleteSecurityGroup', 'ec2:RevokeSecurityGroupEgress', 'ec2:RevokeSecurityGroupIngress', 'eks:DeleteNodegroup'], Resource: '*'}, !Ref 'AWS::NoValue']
  StackRoleWorkloadsPolicy:
    Type: AWS::IAM::ManagedPolicy
    Condition: MakesWorkloadsPolicy
    Properties:
      PolicyDocument:
        Version: '2012-10-17'
        Statement:
        - {Sid: GrantWithinTheWorkloadBoundary, Effect: !If [HasWorkloadBoundary, Allow, Deny], Action: ['iam:AttachRolePolicy', 'iam:CreateRole', 'iam:PutRolePermissionsBoundary', 'iam:PutRolePolicy'], Resource: !Sub 'arn:${AWS::Partition}:iam::${AWS::AccountId}:role${RolePath}poolkeeper-workload-*', Condition: {StringEquals: {'iam:PermissionsBoundary': !Sub 'arn:${AWS::Partition}:iam::${AWS::AccountId}:policy/${WorkloadBoundary}'}}}
        - {Sid: PassWorkloadRoles, Effect: Allow, Action: 'iam:PassRole', Resource: !If [HasWorkloadRoles, !Split [',', !Sub 'arn:${AWS::Partition}:iam::${AWS::AccountId}:role${RolePath}poolkeeper-workload-*,${AllowedWorkloadRoles}'], !Sub 'arn:${AWS::Partition}:iam::${AWS::AccountId}:role${RolePath}poolkeeper-workload-*'], Condition: {StringEquals: {'iam:PassedToService': pods.eks.amazonaws.com}}}
        - {Sid: CreateIdentities, Effect: Allow, Action: ['eks:CreatePodIdentityAssociation', 'iam:CreateOpenIDConnectProvider', 'iam:TagOpenIDConnectProvider'], Resource: [!Sub 'arn:${AWS::Partition}:eks:*:${AWS::AccountId}:cluster/*', !Sub 'arn:${AWS::Partition}:iam::${AWS::AccountId}:oidc-provider/oidc*eks.*'], Condition: {'Null': {'aws:RequestTag/poolkeeper.io/cluster': 'false'}}}
        - {Sid: ChangeIdentities, Effect: Allow, Action: ['eks:DeletePodIdentityAssociation', 'eks:UntagResource', 'eks:UpdatePodIdentityAssociation', 'iam:DeleteOpenIDConnectProvider', 'iam:UntagOpenIDConnectProvider'], Resource: [!Sub 'arn:${AWS::Partition}:eks:*:${AWS::AccountId}:podidentityassociation/*', !Sub 'arn:${AWS::Partition}:iam::${AWS::AccountId}:oidc-provider/oidc*eks.*'], Condition: {'Null': {'aws:ResourceTag/poolkeeper.io/cluster': 'false'}}}
        - {Sid: ReadIdentities, Effect: Allow, Action: ['eks:DescribePodIdentityAssociation', 'iam:GetOpenIDConnectProvider', 'iam:ListOpenIDConnectProviderTags'], Resource: '*'}
  ReadPolicy:
    Type: AWS::IAM::ManagedPolicy
    Condition: MakesRoles
    Properties:
      PolicyDocument:
        Version: '2012-10-17'
        Statement:
        - {Sid: ReadStacks, Effect: Allow, Action: ['cloudformation:DescribeEvents', 'cloudformation:DescribeStackEvents', 'cloudformation:DescribeStacks'], Resource: [!Sub 'arn:${AWS::Partition}:cloudformation:*:${AWS::AccountId}:stack/poolkeeper-*', !Sub 'arn:${AWS::Partition}:cloudformation:*:${AWS::AccountId}:changeSet/poolkeeper-*']}
        - {Sid: ReadNodeGroups, Effect: Allow, Action: 'eks:DescribeNodegroup', Resource: !Sub 'arn:${AWS::Partition}:eks:*:${AWS::AccountId}:nodegroup/*'}
        - {Sid: ReadFleet, Effect: Allow, Action: ['autoscaling:DescribeAutoScalingGroups', 'ec2:DescribeInstances'], Resource: '*'}
        - {Sid: ReadClusters, Effect: Allow, Action: 'eks:DescribeCluster', Resource: !Sub 'arn:${AWS::Partition}:eks:*:${AWS::AccountId}:cluster/*'}
        - {Sid: SignInToRead, Effect: Allow, Action: 'sts:AssumeRole', Resource: !Sub 'arn:${AWS::Partition}:iam::${AWS::AccountId}:role${RolePath}poolkeeper-cluster-*', Condition: {'Null': {'aws:ResourceTag/poolkeeper.io/access': 'true'}}}
        - {Sid: UseRelays, Effect: Allow, Action: 'lambda:InvokeFunction', Resource: !Sub 'arn:${AWS::Partition}:lambda:*:${AWS::AccountId}:function:poolkeeper-relay-*'}
        - {Sid: ExplainPools, Effect: Allow, Action: ['autoscaling:DescribeScalingActivities', 'cloudtrail:LookupEvents'], Resource: '*'}
        - {Sid: ShowStacks, Effect: Allow, Action: ['cloudformation:DescribeStackResources', 'cloudformation:GetTemplate'], Resource: !Sub 'arn:${AWS::Partition}:cloudformation:*:${AWS::AccountId}:stack/poolkeeper-*'}
        - {Sid: Discover, Effect: Allow, Action: ['autoscaling:DescribeLaunchConfigurations', 'cloudformation:DescribeStackResources', 'cloudformation:DescribeStacks', 'cloudformation:ListStacks', 'ec2:DescribeLaunchTemplateVersions', 'eks:ListNodegroups'], Resource: '*'}
        - {Sid: ReadConsoles, Effect: Allow, Action: 'ec2:GetConsoleOutput', Resource: !Sub 'arn:${AWS::Partition}:ec2:*:${AWS::AccountId}:instance/*', Condition: {'Null': {'aws:ResourceTag/poolkeeper.io/pool': 'false'}}}
        - {Sid: FollowLogCollection, Effect: Allow, Action: 'ssm:ListCommandInvocations', Resource: '*'}
        - {Sid: SignLogLinks, Effect: Allow, Action: 's3:GetObject', Resource: !Sub 'arn:${AWS::Partition}:s3:::poolkeeper-cluster-*/logs/*'}
        - {Sid: ObservePools, Effect: Allow, Action: ['ec2:DescribeImages', 'ec2:DescribeInstanceStatus', 'eks:DescribeClusterVersions'], Resource: '*'}
        - {Sid: ReadReleases, Effect: Allow, Action: 'ssm:GetParameter', Resource: !Sub 'arn:${AWS::Partition}:ssm:*::parameter/aws/service/*'}
  PlanPolicy:
    Type: AWS::IAM::ManagedPolicy
    Condition: MakesRoles
    Properties:
      PolicyDocument:
        Version: '2012-10-17'
        Statement:
        - {Sid: SignInToKubernetes, Effect: Allow, Action: 'sts:AssumeRole', Resource: !Sub 'arn:${AWS::Partition}:iam::${AWS::AccountId}:role${RolePath}poolkeeper-cluster-*', Condition: {StringEqualsIgnoreCase: {'aws:PrincipalTag/poolkeeper-access': plan}}}
        - {Sid: LookUp, Effect: Allow, Action: ['autoscaling:DescribeLifecycleHooks', 'autoscaling:DescribeNotificationConfigurations', 'autoscaling:DescribePolicies', 'autoscaling:DescribeScheduledActions', 'cloudwatch:DescribeAlarms', 'ec2:DescribeCapacityReservations', 'ec2:DescribeImages', 'ec2:DescribeInstanceStatus', 'ec2:DescribeInstanceTypeOfferings', 'ec2:DescribeInstanceTypes', 'ec2:DescribeKeyPairs', 'ec2:DescribePlacementGroups', 'ec2:DescribeRouteTables', 'ec2:DescribeSecurityGroups', 'ec2:DescribeSubnets', 'ec2:DescribeVpcEndpoints', 'eks:DescribeAccessEntry', 'elasticloadbalancing:DescribeTargetGroups', 'iam:GetInstanceProfile', 'iam:ListInstanceProfilesForRole', 'servicequotas:GetServiceQuota'], Resource: '*', Condition: {StringEqualsIgnoreCase: {'aws:PrincipalTag/poolkeeper-access': plan}}}
        - {Sid: ReadImagesAndFileContents, Effect: Allow, Action: ['secretsmanager:GetSecretValue', 'ssm:GetParameter'], Resource: [!Sub 'arn:${AWS::Partition}:secretsmanager:*:${AWS::AccountId}:secret:poolkeeper/*', !Sub 'arn:${AWS::Partition}:ssm:*:${AWS::AccountId}:parameter/poolkeeper/*', !Sub 'arn:${AWS::Partition}:ssm:*::parameter/aws/service/*'], Condition: {StringEqualsIgnoreCase: {'aws:PrincipalTag/poolkeeper-access': plan}}}
        - {Sid: DecryptFileContents, Effect: Allow, Action: 'kms:Decrypt', Resource: !Sub 'arn:${AWS::Partition}:kms:*:${AWS::AccountId}:key/*', Condition: {StringLike: {'kms:ViaService': [secretsmanager.*, ssm.*]}, StringEqualsIgnoreCase: {'aws:PrincipalTag/poolkeeper-access': plan}}}
        - {Sid: StoreFiles, Effect: Allow, Action: 's3:PutObject', Resource: !Sub 'arn:${AWS::Partition}:s3:::poolkeeper-cluster-*/*', Condition: {StringEquals: {'aws:ResourceAccount': !Ref 'AWS::AccountId'}, StringEqualsIgnoreCase: {'aws:PrincipalTag/poolkeeper-access': plan}}}
        - {Sid: SealFiles, Effect: Allow, Action: ['kms:GenerateDataKey', 'kms:GenerateMac'], Resource: !Sub 'arn:${AWS::Partition}:kms:*:${AWS::AccountId}:key/*', Condition: {'Null': {'aws:ResourceTag/poolkeeper.io/cluster': 'false'}, StringEqualsIgnoreCase: {'aws:PrincipalTag/poolkeeper-access': plan}}}
        - {Sid: ApplyDocuments, Effect: !If [AppliesDocuments, Allow, Deny], Action: 'sts:AssumeRole', Resource: !Sub 'arn:${AWS::Partition}:iam::${AWS::AccountId}:role${RolePath}poolkeeper-documents-*', Condition: {StringEqualsIgnoreCase: {'aws:PrincipalTag/poolkeeper-access': plan}}}
        - {Sid: FindIssuers, Effect: Allow, Action: 'iam:GetOpenIDConnectProvider', Resource: !Sub 'arn:${AWS::Partition}:iam::${AWS::AccountId}:oidc-provider/*', Condition: {StringEqualsIgnoreCase: {'aws:PrincipalTag/poolkeeper-access': plan}}}
        - {Sid: SurveyClusters, Effect: Allow, Action: ['ec2:DescribeAvailabilityZones', 'ec2:DescribeVolumes', 'eks:DescribeAddon', 'eks:DescribeAddonConfiguration', 'eks:DescribeAddonVersions', 'eks:DescribeClusterVersions', 'eks:DescribePodIdentityAssociation', 'eks:ListAddons', 'eks:ListInsights', 'elasticloadbalancing:DescribeLoadBalancers', 'elasticloadbalancing:DescribeTags'], Resource: '*', Condition: {StringEqualsIgnoreCase: {'aws:PrincipalTag/poolkeeper-access': plan}}}
        - {Sid: ReadTemplates, Effect: Allow, Action: 'cloudformation:GetTemplate', Resource: !Sub 'arn:${AWS::Partition}:cloudformation:*:${AWS::AccountId}:stack/poolkeeper-*', Condition: {StringEqualsIgnoreCase: {'aws:PrincipalTag/poolkeeper-access': plan}}}
  WriteStacksPolicy:
    Type: AWS::IAM::ManagedPolicy
    Condition: MakesRoles
    Properties:
      PolicyDocument:
        Version: '2012-10-17'
        Statement:
        - {Sid: SignInToKubernetes, Effect: Allow, Action: 'sts:AssumeRole', Resource: !Sub 'arn:${AWS::Partition}:iam::${AWS::AccountId}:role${RolePath}poolkeeper-cluster-*', Condition: {StringEqualsIgnoreCase: {'aws:PrincipalTag/poolkeeper-access': write}}}
        - {Sid: CreateStacks, Effect: Allow, Action: 'cloudformation:CreateStack', Resource: !Sub 'arn:${AWS::Partition}:cloudformation:*:${AWS::AccountId}:stack/poolkeeper-*', Condition: {StringEquals: {'cloudformation:RoleArn': !GetAtt 'StackRole.Arn'}, 'Null': {'aws:RequestTag/poolkeeper.io/cluster': 'false'}, StringEqualsIgnoreCase: {'aws:PrincipalTag/poolkeeper-access': write}}}
        - {Sid: TagAndReadStacks, Effect: Allow, Action: ['cloudformation:DescribeChangeSet', 'cloudformation:DescribeStackResources', 'cloudformation:GetTemplate', 'cloudformation:TagResource'], Resource: !Sub 'arn:${AWS::Partition}:cloudformation:*:${AWS::AccountId}:stack/poolkeeper-*', Condition: {StringEqualsIgnoreCase: {'aws:PrincipalTag/poolkeeper-access': write}}}
        - {Sid: ChangeStacks, Effect: Allow, Action: ['cloudformation:ContinueUpdateRollback', 'cloudformation:CreateChangeSet', 'cloudformation:DeleteChangeSet', 'cloudformation:DeleteStack', 'cloudformation:ExecuteChangeSet', 'cloudformation:UpdateTerminationProtection'], Resource: !Sub 'arn:${AWS::Partition}:cloudformation:*:${AWS::AccountId}:stack/poolkeeper-*', Condition: {'Null': {'aws:ResourceTag/poolkeeper.io/cluster': 'false'}, StringEqualsIgnoreCase: {'aws:PrincipalTag/poolkeeper-access': write}}}
        - {Sid: PassStackRole, Effect: Allow, Action: 'iam:PassRole', Resource: !GetAtt 'StackRole.Arn', Condition: {StringEquals: {'iam:PassedToService': cloudformation.amazonaws.com}, StringEqualsIgnoreCase: {'aws:PrincipalTag/poolkeeper-access': write}}}
        - {Sid: PrepareManagedGroups, Effect: Allow, Action: ['autoscaling:CreateOrUpdateTags', 'autoscaling:DeleteTags', 'autoscaling:SetInstanceProtection', 'eks:UpdateNodegroupConfig'], Resource: [!Sub 'arn:${AWS::Partition}:autoscaling:*:${AWS::AccountId}:autoScalingGroup:*:autoScalingGroupName/eks-poolkeeper-*', !Sub 'arn:${AWS::Partition}:eks:*:${AWS::AccountId}:nodegroup/*'], Condition: {StringEqualsIgnoreCase: {'aws:PrincipalTag/poolkeeper-access': write}}}
        - {Sid: FindStrayInterfaces, Effect: Allow, Action: 'ec2:DescribeNetworkInterfaces', Resource: '*', Condition: {StringEqualsIgnoreCase: {'aws:PrincipalTag/poolkeeper-access': write}}}
        - {Sid: DeleteStrayInterfaces, Effect: Allow, Action: 'ec2:DeleteNetworkInterface', Resource: !Sub 'arn:${AWS::Partition}:ec2:*:${AWS::AccountId}:network-interface/*', Condition: {'Null': {'aws:ResourceTag/node.k8s.amazonaws.com/instance_id': 'false'}, StringEqualsIgnoreCase: {'aws:PrincipalTag/poolkeeper-access': write}}}
        - {Sid: SteerAdoptedGroups, Effect: Allow, Action: ['autoscaling:CreateOrUpdateTags', 'autoscaling:DeleteTags', 'autoscaling:ResumeProcesses', 'autoscaling:SetDesiredCapacity', 'autoscaling:SetInstanceProtection', 'autoscaling:SuspendProcesses', 'autoscaling:UpdateAutoScalingGroup'], Resource: !Sub 'arn:${AWS::Partition}:autoscaling:*:${AWS::AccountId}:autoScalingGroup:*:autoScalingGroupName/*', Condition: {'Null': {'aws:ResourceTag/poolkeeper.io/cluster': 'false'}, StringEqualsIgnoreCase: {'aws:PrincipalTag/poolkeeper-access': write}}}
        - {Sid: AdoptGroups, Effect: Allow, Action: 'autoscaling:CreateOrUpdateTags', Resource: !Split [',', !Sub ['arn:*:autoscaling:*:*:autoScalingGroup:*:autoScalingGroupName/${Names}', {Names: !Join [',arn:*:autoscaling:*:*:autoScalingGroup:*:autoScalingGroupName/', !Split [',', !Ref 'AdoptableGroups']]}]], Condition: {StringEqualsIgnoreCase: {'aws:PrincipalTag/poolkeeper-access': write}}}
  WriteNodesPolicy:
    Type: AWS::IAM::ManagedPolicy
    Condition: MakesRoles
    Properties:
      PolicyDocument:
        Version: '2012-10-17'
        Statement:
        - {Sid: SteerGroups, Effect: Allow, Action: ['autoscaling:CreateOrUpdateTags', 'autoscaling:ResumeProcesses', 'autoscaling:SetDesiredCapacity', 'autoscaling:SetInstanceProtection', 'autoscaling:UpdateAutoScalingGroup'], Resource: [!Sub 'arn:${AWS::Partition}:autoscaling:*:${AWS::AccountId}:autoScalingGroup:*:autoScalingGroupName/poolkeeper-*', !Sub 'arn:${AWS::Partition}:autoscaling:*:${AWS::AccountId}:autoScalingGroup:*:autoScalingGroupName/eks-poolkeeper-*'], Condition: {StringEqualsIgnoreCase: {'aws:PrincipalTag/poolkeeper-access': write}}}
        - {Sid: MoveNodes, Effect: Allow, Action: ['autoscaling:AttachTrafficSources', 'autoscaling:DeleteTags', 'autoscaling:DetachInstances', 'autoscaling:LaunchInstances', 'autoscaling:PutLifecycleHook', 'autoscaling:SuspendProcesses', 'autoscaling:TerminateInstanceInAutoScalingGroup'], Resource: [!Sub 'arn:${AWS::Partition}:autoscaling:*:${AWS::AccountId}:autoScalingGroup:*:autoScalingGroupName/poolkeeper-*', !Sub 'arn:${AWS::Partition}:autoscaling:*:${AWS::AccountId}:autoScalingGroup:*:autoScalingGroupName/eks-poolkeeper-*'], Condition: {StringEqualsIgnoreCase: {'aws:PrincipalTag/poolkeeper-access': write}}}
        - {Sid: LaunchThroughFleets, Effect: Allow, Action: ['ec2:CreateFleet', 'ec2:DescribeLaunchTemplateVersions'], Resource: '*', Condition: {StringEqualsIgnoreCase: {'aws:PrincipalTag/poolkeeper-access': write}}}
        - {Sid: LaunchTaggedInstances, Effect: Allow, Action: 'ec2:RunInstances', Resource: !Sub 'arn:${AWS::Partition}:ec2:*:${AWS::AccountId}:instance/*', Condition: {'Null': {'aws:RequestTag/poolkeeper.io/pool': 'false'}, StringEqualsIgnoreCase: {'aws:PrincipalTag/poolkeeper-access': write}}}
        - {Sid: LaunchWithWhatAPoolNames, Effect: Allow, Action: 'ec2:RunInstances', NotResource: !Sub 'arn:${AWS::Partition}:ec2:*:*:instance/*', Condition: {StringEqualsIgnoreCase: {'aws:PrincipalTag/poolkeeper-access': write}}}
        - {Sid: TagAtLaunch, Effect: Allow, Action: 'ec2:CreateTags', Resource: '*', Condition: {StringEquals: {'ec2:CreateAction': [CreateFleet, RunInstances]}, StringEqualsIgnoreCase: {'aws:PrincipalTag/poolkeeper-access': write}}}
        - {Sid: PassNodeRoles, Effect: Allow, Action: 'iam:PassRole', Resource: !If [HasNodeRoles, !Split [',', !Sub 'arn:${AWS::Partition}:iam::${AWS::AccountId}:role${RolePath}poolkeeper-*,${AllowedNodeRoles}'], !Sub 'arn:${AWS::Partition}:iam::${AWS::AccountId}:role${RolePath}poolkeeper-*'], Condition: {StringEquals: {'iam:PassedToService': [ec2.amazonaws.com, ec2.amazonaws.com.cn]}, StringEqualsIgnoreCase: {'aws:PrincipalTag/poolkeeper-access': write}}}
        - {Sid: TendInstances, Effect: Allow, Action: ['ec2:CreateTags', 'ec2:DeleteTags', 'ec2:GetConsoleOutput'], Resource: [!Sub 'arn:${AWS::Partition}:ec2:*:${AWS::AccountId}:instance/*', !Sub 'arn:${AWS::Partition}:ec2:*:${AWS::AccountId}:volume/*'], Condition: {'Null': {'aws:ResourceTag/poolkeeper.io/pool': 'false'}, StringEqualsIgnoreCase: {'aws:PrincipalTag/poolkeeper-access': write}}}
        - {Sid: WatchHealth, Effect: Allow, Action: ['autoscaling:DescribeLifecycleHooks', 'autoscaling:DescribeScalingActivities', 'cloudwatch:DescribeAlarms', 'elasticloadbalancing:DescribeInstanceHealth', 'elasticloadbalancing:DescribeLoadBalancers', 'elasticloadbalancing:DescribeTargetGroups', 'elasticloadbalancing:DescribeTargetHealth'], Resource: '*', Condition: {StringEqualsIgnoreCase: {'aws:PrincipalTag/poolkeeper-access': write}}}
        - {Sid: MoveTraffic, Effect: Allow, Action: ['elasticloadbalancing:DeregisterInstancesFromLoadBalancer', 'elasticloadbalancing:DeregisterTargets', 'elasticloadbalancing:RegisterInstancesWithLoadBalancer', 'elasticloadbalancing:RegisterTargets'], Resource: [!Sub 'arn:${AWS::Partition}:elasticloadbalancing:*:${AWS::AccountId}:loadbalancer/*', !Sub 'arn:${AWS::Partition}:elasticloadbalancing:*:${AWS::AccountId}:targetgroup/*'], Condition: {StringEqualsIgnoreCase: {'aws:PrincipalTag/poolkeeper-access': write}}}
        - {Sid: RetireAdoptedNodes, Effect: Allow, Action: ['autoscaling:DetachInstances', 'autoscaling:TerminateInstanceInAutoScalingGroup'], Resource: !Sub 'arn:${AWS::Partition}:autoscaling:*:${AWS::AccountId}:autoScalingGroup:*:autoScalingGroupName/*', Condition: {'Null': {'aws:ResourceTag/poolkeeper.io/cluster': 'false'}, StringEqualsIgnoreCase: {'aws:PrincipalTag/poolkeeper-access': write}}}
        - {Sid: HoldTerminations, Effect: Allow, Action: ['autoscaling:CompleteLifecycleAction', 'autoscaling:DeleteLifecycleHook', 'autoscaling:PutLifecycleHook', 'autoscaling:RecordLifecycleActionHeartbeat'], Resource: !Sub 'arn:${AWS::Partition}:autoscaling:*:${AWS::AccountId}:autoScalingGroup:*:autoScalingGroupName/*', Condition: {'Null': {'aws:ResourceTag/poolkeeper.io/cluster': 'false'}, StringEqualsIgnoreCase: {'aws:PrincipalTag/poolkeeper-access': write}}}
        - {Sid: BorrowAdmin, Effect: !If [BorrowsAdmin, Allow, Deny], Action: 'eks:AssociateAccessPolicy', Resource: !Sub 'arn:${AWS::Partition}:eks:*:${AWS::AccountId}:access-entry/*/role/${AWS::AccountId}/*poolkeeper-cluster-*', Condition: {StringEqualsIgnoreCase: {'aws:PrincipalTag/poolkeeper-access': write}}}
        - {Sid: ReturnAdmin, Effect: Allow, Action: 'eks:DisassociateAccessPolicy', Resource: !Sub 'arn:${AWS::Partition}:eks:*:${AWS::AccountId}:access-entry/*/role/${AWS::AccountId}/*poolkeeper-cluster-*', Condition: {StringEqualsIgnoreCase: {'aws:PrincipalTag/poolkeeper-access': write}}}
  WriteClustersPolicy:
    Type: AWS::IAM::ManagedPolicy
    Condition: MakesRoles
    Properties:
      PolicyDocument:
        Version: '2012-10-17'
        Statement:
        - {Sid: ApplyDocuments, Effect: !If [AppliesDocuments, Allow, Deny], Action: 'sts:AssumeRole', Resource: !Sub 'arn:${AWS::Partition}:iam::${AWS::AccountId}:role${RolePath}poolkeeper-documents-*', Condition: {StringEqualsIgnoreCase: {'aws:PrincipalTag/poolkeeper-access': write}}}
        - {Sid: FindIssuers, Effect: Allow, Action: 'iam:GetOpenIDConnectProvider', Resource: !Sub 'arn:${AWS::Partition}:iam::${AWS::AccountId}:oidc-provider/*', Condition: {StringEqualsIgnoreCase: {'aws:PrincipalTag/poolkeeper-access': write}}}
        - {Sid: MakeDocumentsAdmin, Effect: !If [DocumentsAreAdmin, Allow, Deny], Action: 'eks:AssociateAccessPolicy', Resource: !Sub 'arn:${AWS::Partition}:eks:*:${AWS::AccountId}:access-entry/*/role/${AWS::AccountId}/*poolkeeper-documents-*', Condition: {StringEqualsIgnoreCase: {'aws:PrincipalTag/poolkeeper-access': write}}}
        - {Sid: NarrowDocuments, Effect: Allow, Action: 'eks:DisassociateAccessPolicy', Resource: !Sub 'arn:${AWS::Partition}:eks:*:${AWS::AccountId}:access-entry/*/role/${AWS::AccountId}/*poolkeeper-documents-*', Condition: {StringEqualsIgnoreCase: {'aws:PrincipalTag/poolkeeper-access': write}}}
        - {Sid: SurveyClusters, Effect: Allow, Action: ['ec2:DescribeAvailabilityZones', 'ec2:DescribeVolumes', 'eks:DescribeAddon', 'eks:DescribeAddonConfiguration', 'eks:DescribeAddonVersions', 'eks:DescribeClusterVersions', 'eks:DescribePodIdentityAssociation', 'eks:ListAddons', 'eks:ListInsights', 'elasticloadbalancing:DescribeLoadBalancers', 'elasticloadbalancing:DescribeTags'], Resource: '*', Condition: {StringEqualsIgnoreCase: {'aws:PrincipalTag/poolkeeper-access': write}}}
        - {Sid: FindLeftovers, Effect: Allow, Action: ['ec2:DescribeNetworkInterfaces', 'ec2:DescribeSecurityGroups', 'ec2:DescribeSubnets', 'eks:DescribeUpdate', 'elasticloadbalancing:DescribeTargetGroups', 'iam:ListInstanceProfilesForRole'], Resource: '*', Condition: {StringEqualsIgnoreCase: {'aws:PrincipalTag/poolkeeper-access': write}}}
        - {Sid: Upgrade, Effect: !If [ManagesClusters, Allow, Deny], Action: ['eks:CreateAddon', 'eks:CreatePodIdentityAssociation', 'eks:DeletePodIdentityAssociation', 'eks:UpdateAddon', 'eks:UpdateClusterVersion', 'eks:UpdatePodIdentityAssociation'], Resource: !Sub 'arn:${AWS::Partition}:eks:*:${AWS::AccountId}:*', Condition: {StringEqualsIgnoreCase: {'aws:PrincipalTag/poolkeeper-access': write}}}
        - {Sid: GiveAddonsRoles, Effect: Allow, Action: 'iam:PassRole', Resource: !If [HasWorkloadRoles, !Split [',', !Sub 'arn:${AWS::Partition}:iam::${AWS::AccountId}:role${RolePath}poolkeeper-workload-*,${AllowedWorkloadRoles}'], !Sub 'arn:${AWS::Partition}:iam::${AWS::AccountId}:role${RolePath}poolkeeper-workload-*'], Condition: {StringEquals: {'iam:PassedToService': [eks.amazonaws.com, pods.eks.amazonaws.com]}, StringEqualsIgnoreCase: {'aws:PrincipalTag/poolkeeper-access': write}}}
        - {Sid: ReadAddonRoles, Effect: Allow, Action: 'iam:GetRole', Resource: !Sub 'arn:${AWS::Partition}:iam::${AWS::AccountId}:role/*', Condition: {StringEqualsIgnoreCase: {'aws:PrincipalTag/poolkeeper-access': write}}}
        - {Sid: KeepAddonRoles, Effect: !If [ManagesClusters, Allow, Deny], Action: 'iam:PassRole', Resource: !If [HasWorkloadRoles, !Split [',', !Sub 'arn:${AWS::Partition}:iam::*:role/eksctl-*,arn:${AWS::Partition}:iam::*:role/AmazonEKS*,${AllowedWorkloadRoles}'], !Split [',', !Sub 'arn:${AWS::Partition}:iam::*:role/eksctl-*,arn:${AWS::Partition}:iam::*:role/AmazonEKS*']], Condition: {StringEquals: {'iam:PassedToService': eks.amazonaws.com}, StringEqualsIgnoreCase: {'aws:PrincipalTag/poolkeeper-access': write}}}
        - {Sid: RemoveLeftovers, Effect: !If [Decommissions, Allow, Deny], Action: ['ec2:DeleteSecurityGroup', 'ec2:DeleteVolume', 'ec2:RevokeSecurityGroupIngress', 'elasticloadbalancing:DeleteLoadBalancer', 'elasticloadbalancing:DeleteTargetGroup'], Resource: '*', Condition: {StringEqualsIgnoreCase: {'aws:PrincipalTag/poolkeeper-access': write}}}
        - {Sid: RemoveEksctlStacks, Effect: !If [Decommissions, Allow, Deny], Action: ['cloudformation:DeleteStack', 'cloudformation:DescribeStackEvents', 'cloudformation:UpdateTerminationProtection'], Resource: [!Sub 'arn:${AWS::Partition}:cloudformation:*:${AWS::AccountId}:stack/eksctl-*-nodegroup-*', !Sub 'arn:${AWS::Partition}:cloudformation:*:${AWS::AccountId}:stack/EKS-*'], Condition: {StringEqualsIgnoreCase: {'aws:PrincipalTag/poolkeeper-access': write}}}
        - {Sid: RemoveFiles, Effect: Allow, Action: ['s3:DeleteObject', 's3:ListBucket'], Resource: !Sub 'arn:${AWS::Partition}:s3:::poolkeeper-cluster-*', Condition: {StringEquals: {'aws:ResourceAccount': !Ref 'AWS::AccountId'}, StringEqualsIgnoreCase: {'aws:PrincipalTag/poolkeeper-access': write}}}
  ChecksAndLaunchesPolicy:
    Type: AWS::IAM::ManagedPolicy
    Condition: MakesRoles
    Properties:
      PolicyDocument:
        Version: '2012-10-17'
        Statement:
        - {Sid: CheckAccess, Effect: Allow, Action: 'eks:ListAssociatedAccessPolicies', Resource: !Sub 'arn:${AWS::Partition}:eks:*:${AWS::AccountId}:access-entry/*/role/${AWS::AccountId}/*poolkeeper-cluster-*', Condition: {StringEqualsIgnoreCase: {'aws:PrincipalTag/poolkeeper-access': plan}}}
        - {Sid: CheckRoles, Effect: Allow, Action: ['iam:GetRole', 'iam:SimulatePrincipalPolicy'], Resource: [!Sub 'arn:${AWS::Partition}:iam::${AWS::AccountId}:role${OwnRolePath}poolkeeper/*', !Sub 'arn:${AWS::Partition}:iam::${AWS::AccountId}:role/poolkeeper-target-*', !Sub 'arn:${AWS::Partition}:iam::${AWS::AccountId}:role/*AWSServiceRoleFor*'], Condition: {StringEqualsIgnoreCase: {'aws:PrincipalTag/poolkeeper-access': plan}}}
        - {Sid: CheckBoundary, Effect: Allow, Action: 'iam:GetPolicy', Resource: !If [HasBoundary, !Sub 'arn:${AWS::Partition}:iam::${AWS::AccountId}:policy/${PermissionsBoundary}', !Sub 'arn:${AWS::Partition}:iam::${AWS::AccountId}:policy/poolkeeper-nodes/*'], Condition: {StringEqualsIgnoreCase: {'aws:PrincipalTag/poolkeeper-access': plan}}}
        - {Sid: CheckAccount, Effect: Allow, Action: ['ec2:DescribeNatGateways', 'ec2:GetEbsDefaultKmsKeyId', 'events:DescribeRule', 'events:ListRuleNamesByTarget', 'kms:DescribeKey', 'kms:GetKeyPolicy', 'kms:ListGrants'], Resource: '*', Condition: {StringEqualsIgnoreCase: {'aws:PrincipalTag/poolkeeper-access': plan}}}
        - {Sid: FindAgents, Effect: Allow, Action: 'ssm:DescribeInstanceInformation', Resource: '*', Condition: {StringEqualsIgnoreCase: {'aws:PrincipalTag/poolkeeper-access': plan}}}
        - {Sid: UseScriptDocuments, Effect: Allow, Action: 'ssm:SendCommand', Resource: [!Sub 'arn:${AWS::Partition}:ssm:*::document/AWS-RunPowerShellScript', !Sub 'arn:${AWS::Partition}:ssm:*::document/AWS-RunShellScript'], Condition: {StringEqualsIgnoreCase: {'aws:PrincipalTag/poolkeeper-access': plan}}}
        - {Sid: CollectLogs, Effect: Allow, Action: 'ssm:SendCommand', Resource: !Sub 'arn:${AWS::Partition}:ec2:*:${AWS::AccountId}:instance/*', Condition: {'Null': {'ssm:resourceTag/poolkeeper.io/pool': 'false'}, StringEqualsIgnoreCase: {'aws:PrincipalTag/poolkeeper-access': plan}}}
        - {Sid: EncryptVolumes, Effect: Allow, Action: ['kms:CreateGrant', 'kms:Decrypt', 'kms:DescribeKey', 'kms:GenerateDataKeyWithoutPlaintext', 'kms:ReEncrypt*'], Resource: '*', Condition: {StringLike: {'kms:ViaService': ec2.*}, BoolIfExists: {'kms:GrantIsForAWSResource': 'true'}, StringEqualsIgnoreCase: {'aws:PrincipalTag/poolkeeper-access': write}}}
        - {Sid: CreateSpotRole, Effect: Allow, Action: 'iam:CreateServiceLinkedRole', Resource: '*', Condition: {StringEquals: {'iam:AWSServiceName': spot.amazonaws.com}, StringEqualsIgnoreCase: {'aws:PrincipalTag/poolkeeper-access': write}}}
Outputs:
  RoleArn: {Condition: MakesRoles, Description: The roleArn with which this account's clusters are registered, Value: !GetAtt 'TargetRole.Arn'}
