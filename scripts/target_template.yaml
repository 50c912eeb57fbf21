# What only a target account has. target_template.py adds what it shares with template.yaml: the policies'
# statements, and the parameters, conditions and rules that they use. `make target-template` writes the result.
AWSTemplateFormatVersion: "2010-09-09"
Description: >-
  Lets a Poolkeeper deployment manage node pools in this account, and forwards this region's events to it

Parameters:
  HomeAccountId:
    Type: String
    AllowedPattern: "[0-9]{12}"
    Description: The account in which Poolkeeper is deployed
  HomeRegion:
    Type: String
    AllowedPattern: "[a-z]+(-[a-z]+)+-[0-9]+"
    Description: The region in which Poolkeeper is deployed
  Deployment:
    Type: String
    Default: poolkeeper
    AllowedPattern: "[A-Za-z][A-Za-z0-9-]{0,38}"
    Description: The name of Poolkeeper's stack
  ExternalId:
    Type: String
    Default: ""
    AllowedPattern: "([\\w+=,.@:/-]{2,256})?"
    Description: The deployment's ExternalId, if it was given one
  RolesRegion:
    Type: String
    Default: ""
    AllowedPattern: "([a-z]+(-[a-z]+)+-[0-9]+)?"
    Description: >-
      Roles are global, so of several stacks in one account only the one in this region makes them.
      If empty, this stack does
  ForwardEvents:
    Type: String
    Default: "true"
    AllowedValues: ["true", "false"]
    Description: Without events Poolkeeper polls, which is slower

Conditions:
  InHomeAccount: !Equals [!Ref HomeAccountId, !Ref AWS::AccountId]
  MakesRoles: !And
    - !Not [!Condition InHomeAccount]
    - !Or [!Equals [!Ref RolesRegion, ""], !Equals [!Ref RolesRegion, !Ref AWS::Region]]
  Forwards: !And
    - !Equals [!Ref ForwardEvents, "true"]
    - !Not [!And [!Condition InHomeAccount, !Equals [!Ref HomeRegion, !Ref AWS::Region]]]
  MakesBoundary: !And [!Condition MakesRoles, !Not [!Condition HasBoundary]]
  MakesClustersPolicy: !And [!Condition MakesRoles, !Condition ManagesClusters]
  MakesWorkloadsPolicy: !And [!Condition MakesRoles, !Condition AppliesDocuments]

Resources:
  # In every region. The role is the region's own, so that a stack set may deploy its regions in any order.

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
            - prefix: !Sub arn:${AWS::Partition}:cloudformation:${AWS::Region}:${AWS::AccountId}:stack/poolkeeper-
      Targets:
        - Id: poolkeeper
          Arn: !Sub arn:${AWS::Partition}:events:${HomeRegion}:${HomeAccountId}:event-bus/${Deployment}
          RoleArn: !GetAtt ForwardingRole.Arn

  ForwardSpotNotices:
    Type: AWS::Events::Rule
    Condition: Forwards
    Properties:
      EventPattern:
        source: [aws.ec2]
        detail-type: [EC2 Spot Instance Interruption Warning, EC2 Instance Rebalance Recommendation]
      Targets:
        - Id: poolkeeper
          Arn: !Sub arn:${AWS::Partition}:events:${HomeRegion}:${HomeAccountId}:event-bus/${Deployment}
          RoleArn: !GetAtt ForwardingRole.Arn

  ForwardTerminations:
    Type: AWS::Events::Rule
    Condition: Forwards
    Properties:
      EventPattern:
        source: [aws.autoscaling]
        detail-type: [EC2 Instance-terminate Lifecycle Action]
        detail: {LifecycleHookName: [poolkeeper-drain]}
      Targets:
        - Id: poolkeeper
          Arn: !Sub arn:${AWS::Partition}:events:${HomeRegion}:${HomeAccountId}:event-bus/${Deployment}
          RoleArn: !GetAtt ForwardingRole.Arn

  ForwardingRole:
    Type: AWS::IAM::Role
    Condition: Forwards
    Properties:
      Path: !Sub ${OwnRolePath}poolkeeper/
      PermissionsBoundary: !If [HasBoundary, !Sub "arn:${AWS::Partition}:iam::${AWS::AccountId}:policy/${PermissionsBoundary}", !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: events.amazonaws.com}, Action: sts:AssumeRole}
      Policies:
        - PolicyName: forward
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: events:PutEvents
                Resource: !Sub arn:${AWS::Partition}:events:${HomeRegion}:${HomeAccountId}:event-bus/${Deployment}

  # Once in the account.

  # Each function's own role fixes the session tag that it can pass, and the tag picks what the session may do.
  # The script makes this role's managed policies and attaches them.
  TargetRole:
    Type: AWS::IAM::Role
    Condition: MakesRoles
    Properties:
      RoleName: !Sub poolkeeper-target-${Deployment}
      Path: !Sub ${OwnRolePath}poolkeeper/
      PermissionsBoundary: !If [HasBoundary, !Sub "arn:${AWS::Partition}:iam::${AWS::AccountId}:policy/${PermissionsBoundary}", !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {AWS: !Sub "arn:${AWS::Partition}:iam::${HomeAccountId}:root"}
            Action: sts:AssumeRole
            Condition:
              ArnLike:
                aws:PrincipalArn: !Sub arn:${AWS::Partition}:iam::${HomeAccountId}:role${OwnRolePath}poolkeeper/${Deployment}/*
              StringEquals:
                sts:ExternalId: !If [HasExternalId, !Ref ExternalId, !Sub "${HomeAccountId}:${HomeRegion}:${Deployment}"]
                aws:RequestTag/poolkeeper-access: [read, plan, write]
          - Effect: Allow
            Principal: {AWS: !Sub "arn:${AWS::Partition}:iam::${HomeAccountId}:root"}
            Action: sts:TagSession
            Condition:
              ArnLike:
                aws:PrincipalArn: !Sub arn:${AWS::Partition}:iam::${HomeAccountId}:role${OwnRolePath}poolkeeper/${Deployment}/*
              ForAllValues:StringEquals: {aws:TagKeys: poolkeeper-access}

  # The resources below take their other properties from those of the same name in template.yaml.

  # IAM refuses to delete a boundary while roles that Poolkeeper's stacks made still have it.
  NodeBoundary:
    Type: AWS::IAM::ManagedPolicy
    Condition: MakesBoundary
    Properties:
      ManagedPolicyName: !Sub poolkeeper-nodes-${Deployment}

  ControlPlaneBoundary:
    Type: AWS::IAM::ManagedPolicy
    Condition: MakesBoundary
    Properties:
      ManagedPolicyName: !Sub poolkeeper-control-planes-${Deployment}

  StackRole:
    Type: AWS::IAM::Role
    Condition: MakesRoles
    Properties:
      RoleName: !Sub poolkeeper-target-${Deployment}-stacks
      ManagedPolicyArns:
        - !If [MakesClustersPolicy, !Ref StackRoleClustersPolicy, !Ref AWS::NoValue]
        - !If [MakesWorkloadsPolicy, !Ref StackRoleWorkloadsPolicy, !Ref AWS::NoValue]

  StackRoleClustersPolicy:
    Type: AWS::IAM::ManagedPolicy
    Condition: MakesClustersPolicy

  StackRoleWorkloadsPolicy:
    Type: AWS::IAM::ManagedPolicy
    Condition: MakesWorkloadsPolicy

Outputs:
  RoleArn:
    Condition: MakesRoles
    Description: The roleArn with which this account's clusters are registered
    Value: !GetAtt TargetRole.Arn
