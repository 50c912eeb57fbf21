AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: Poolkeeper, a serverless control plane for EKS node pools

Parameters:
  NodePollSeconds:
    Type: Number
    Default: 5
    MinValue: 1
    MaxValue: 15
    Description: How often an operation looks at its nodes while it waits for them
  BootPollSeconds:
    Type: Number
    Default: 15
    MinValue: 1
    MaxValue: 30
    Description: How often it looks while it only waits for instances to boot
  StackPollSeconds:
    Type: Number
    Default: 60
    MinValue: 1
    Description: How long an operation waits for a stack's event before it looks by itself
  ChangeSetPollSeconds:
    Type: Number
    Default: 3
    MinValue: 1
    Description: How often a change set is looked at; they send no events
  AbortGraceSeconds:
    Type: Number
    Default: 60
    MinValue: 0
    Description: How long a clean-up waits for a stopped execution's functions, whose timeout is 60 seconds
  SweepSchedule:
    Type: String
    Default: rate(1 minute)
    Description: When the sweeper runs
  ObserveSchedule:
    Type: String
    Default: rate(5 minutes)
    Description: When the background pass looks for pools that are due to be observed
  ObserveSeconds:
    Type: Number
    Default: 900
    MinValue: 1
    Description: How often a pool that has not changed is observed
  SweepAgeSeconds:
    Type: Number
    Default: 30
    MinValue: 0
    Description: How old an operation must be before the sweeper starts it
  MaxStackOperations:
    Type: Number
    Default: 10
    MinValue: 1
    Description: Stack operations at once, per account and region; the rest wait their turn
  RetentionDays:
    Type: Number
    Default: 90
    MinValue: 1
    Description: How long ended operations, their events and idempotency keys are kept
  RequestsPerSecond:
    Type: Number
    Default: 100
    MinValue: 1
    Description: The API's steady request rate; past it callers get 429
  LogRetentionDays:
    Type: Number
    Default: 90
    AllowedValues: [1, 3, 5, 7, 14, 30, 60, 90, 120, 150, 180, 365, 400, 545, 731, 1096, 1827, 2192, 2557, 2922, 3288, 3653]
    Description: How long the functions' logs and the API's access log are kept
  ExternalId:
    Type: String
    Default: ""
    AllowedPattern: "([\\w+=,.@:/-]{2,256})?"
    Description: What the target accounts' roles demand; if empty, this stack's account, region and name
  AllowedAccounts:
    Type: String
    Default: ""
    AllowedPattern: "([0-9]{12}(,[0-9]{12})*)?"
    Description: Other accounts that may forward stack events, separated by commas
  OrganizationId:
    Type: String
    Default: ""
    AllowedPattern: "(o-[a-z0-9]{10,32})?"
    Description: An organisation, all of whose accounts may forward stack events
  PermissionsBoundary:
    Type: String
    Default: ""
    AllowedPattern: "([\\w+=,.@-]+(/[\\w+=,.@-]+)*)?"
    Description: >-
      The path and name of your policy that bounds every role we make, the same in each account.
      If empty, the nodes' roles get a boundary of ours
  ExtraNodeActions:
    Type: String
    Default: ""
    AllowedPattern: "([a-z0-9-]+:[A-Za-z0-9*]+(,[a-z0-9-]+:[A-Za-z0-9*]+)*)?"
    Description: Further actions that our own boundary lets nodes have, separated by commas
  OwnRolePath:
    Type: String
    Default: /
    AllowedPattern: "(/[\\w+=,.@-]+)*/"
    Description: What the path of this template's roles begins with. It cannot change once a cluster is registered
  RolePath:
    Type: String
    Default: /poolkeeper-clusters/
    AllowedPattern: "(?!.*/poolkeeper/)(/[\\w+=,.@-]+)+/"
    ConstraintDescription: must be an IAM path other than /, without the part /poolkeeper/, which holds our own roles
    Description: The path of the roles that the clusters' and pools' stacks make. It cannot change once there are some
  RoleTags:
    Type: String
    Default: ""
    AllowedPattern: "([^=,]+=[^,]*(,[^=,]+=[^,]*)*)?"
    Description: Tags for the roles that the clusters' and pools' stacks make, as key=value,key=value
  AllowedNodeRoles:
    Type: String
    Default: ""
    AllowedPattern: "(arn:[^, ]+:role/[^, ]+(,arn:[^, ]+:role/[^, ]+)*)?"
    Description: ARNs of the roles that a pool may name as its own, separated by commas; * matches any part
  AllowedNodePolicies:
    Type: String
    Default: ""
    AllowedPattern: "(arn:[^, ]+:policy/[^, ]+(,arn:[^, ]+:policy/[^, ]+)*)?"
    Description: ARNs of the policies that a pool may add to its role, separated by commas; * matches any part
  BorrowClusterAdmin:
    Type: String
    Default: "true"
    AllowedValues: ["true", "false"]
    Description: Whether registration may borrow cluster admin to install our ClusterRole. If not, install it first
  AdoptableGroups:
    Type: String
    Default: eksctl-*,eks-*
    AllowedPattern: "[\\w.*-]+(,[\\w.*-]+)*"
    Description: Names of the Auto Scaling groups that may be adopted, separated by commas; * matches any part
  ManageClusters:
    Type: String
    Default: "true"
    AllowedValues: ["true", "false"]
    Description: Whether Poolkeeper may create and upgrade clusters, with their networks and add-ons
  DecommissionClusters:
    Type: String
    Default: "false"
    AllowedValues: ["true", "false"]
    Description: Whether it may decommission clusters, which takes the right to delete any load balancer, security group or volume
  DocumentRights:
    Type: String
    Default: none
    AllowedValues: [none, granted, cluster-admin]
    Description: >-
      What a document's manifests and service accounts may do in Kubernetes: nothing, what each cluster
      grants the group poolkeeper-documents, or everything
  WorkloadBoundary:
    Type: String
    Default: ""
    AllowedPattern: "([\\w+=,.@-]+(/[\\w+=,.@-]+)*)?"
    Description: The path and name of your policy that bounds the roles of service accounts. If empty, none are made
  AllowedWorkloadRoles:
    Type: String
    Default: ""
    AllowedPattern: "(arn:[^, ]+:role/[^, ]+(,arn:[^, ]+:role/[^, ]+)*)?"
    Description: ARNs of the roles that a service account may get by Pod Identity, or an add-on keep, separated by commas; * matches any part
  KmsKeyArn:
    Type: String
    Default: ""
    AllowedPattern: "(arn:[a-z-]+:kms:[a-z0-9-]+:[0-9]{12}:key/[A-Za-z0-9-]+)?"
    Description: Your key for the table, the queues, the logs and the topic; if empty, AWS's own keys
  NotificationEmail:
    Type: String
    Default: ""
    AllowedPattern: "([^@ ]+@[^@ ]+)?"
    Description: An address to subscribe to paused and failed operations, and to the alarms
  ApiLogsRole:
    Type: String
    Default: none
    AllowedValues: [none, existing, create]
    Description: >-
      API Gateway writes access logs with one role per account and region. With none there is no access log,
      existing uses the account's role, and create replaces that role for every API
  ExistingTableStreamArn:
    Type: String
    Default: ""
    AllowedPattern: "(arn:[a-z-]+:dynamodb:[a-z0-9-]+:[0-9]{12}:table/[\\w.-]+/stream/[0-9T:.-]+)?"
    Description: To take over the table that an uninstall has left, the ARN of its stream. Give it at installation only

Rules:
  DecommissioningIsPartOfManaging:
    RuleCondition: !Equals [!Ref DecommissionClusters, "true"]
    Assertions:
      - Assert: !Equals [!Ref ManageClusters, "true"]
        AssertDescription: DecommissionClusters needs ManageClusters
  AddedPoliciesMustPassTheBoundary:
    RuleCondition: !Not [!Equals [!Ref AllowedNodePolicies, ""]]
    Assertions:
      - Assert: !Or [!Not [!Equals [!Ref PermissionsBoundary, ""]], !Not [!Equals [!Ref ExtraNodeActions, ""]]]
        AssertDescription: >-
          Our boundary would cancel what AllowedNodePolicies grant. List their actions in ExtraNodeActions,
          or give your own PermissionsBoundary

Conditions:
  HasBoundary: !Not [!Equals [!Ref PermissionsBoundary, ""]]
  HasNoBoundary: !Equals [!Ref PermissionsBoundary, ""]
  HasExtraNodeActions: !Not [!Equals [!Ref ExtraNodeActions, ""]]
  HasNodeRoles: !Not [!Equals [!Ref AllowedNodeRoles, ""]]
  BorrowsAdmin: !Equals [!Ref BorrowClusterAdmin, "true"]
  ManagesClusters: !Equals [!Ref ManageClusters, "true"]
  Decommissions: !Equals [!Ref DecommissionClusters, "true"]
  MakesTable: !Equals [!Ref ExistingTableStreamArn, ""]
  KeepsAccessLog: !Not [!Equals [!Ref ApiLogsRole, none]]
  AppliesDocuments: !Not [!Equals [!Ref DocumentRights, none]]
  MakesWorkloadRoles: !Or [!Condition AppliesDocuments, !Condition HasWorkloadBoundary]
  DocumentsAreAdmin: !Equals [!Ref DocumentRights, cluster-admin]
  HasWorkloadBoundary: !Not [!Equals [!Ref WorkloadBoundary, ""]]
  HasWorkloadRoles: !Not [!Equals [!Ref AllowedWorkloadRoles, ""]]
  HasAccounts: !Not [!Equals [!Ref AllowedAccounts, ""]]
  HasOrganization: !Not [!Equals [!Ref OrganizationId, ""]]
  HasKey: !Not [!Equals [!Ref KmsKeyArn, ""]]
  HasEmail: !Not [!Equals [!Ref NotificationEmail, ""]]
  CreatesApiLogsRole: !Equals [!Ref ApiLogsRole, create]
  HasExternalId: !Not [!Equals [!Ref ExternalId, ""]]

Globals:
  Function:
    Runtime: python3.13
    Architectures: [arm64]
    Handler: handler.handler
    MemorySize: 1024
    Tracing: Active
    Layers: [!Ref CoreLayer]
    RolePath: !Sub ${OwnRolePath}poolkeeper/${AWS::StackName}/
    PermissionsBoundary: !If [HasBoundary, !Sub "arn:${AWS::Partition}:iam::${AWS::AccountId}:policy/${PermissionsBoundary}", !Ref AWS::NoValue]
    LoggingConfig: {LogGroup: !Ref FunctionLogs}
    Environment:
      Variables:
        DEPLOYMENT: !Ref AWS::StackName
        TABLE_NAME: !If [MakesTable, !Ref Table, !Select [1, !Split ["/", !Sub "${ExistingTableStreamArn}/"]]]
        EVENT_BUS_NAME: !Ref Bus
        # By name, because the machines refer to the functions.
        STATE_MACHINE_PREFIX: !Sub "arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:${AWS::StackName}-"
        FUNCTION_ROLES: !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:role${OwnRolePath}poolkeeper/${AWS::StackName}/*
        STACK_ROLE_ARN: !GetAtt StackRole.Arn
        PYDANTIC_DISABLE_PLUGINS: __all__  # looking for them lengthens a cold start
        NODE_POLL_SECONDS: !Ref NodePollSeconds
        BOOT_POLL_SECONDS: !Ref BootPollSeconds
        STACK_POLL_SECONDS: !Ref StackPollSeconds
        CHANGE_SET_POLL_SECONDS: !Ref ChangeSetPollSeconds
        ABORT_GRACE_SECONDS: !Ref AbortGraceSeconds
        SWEEP_AGE_SECONDS: !Ref SweepAgeSeconds
        OBSERVE_SECONDS: !Ref ObserveSeconds
        MAX_STACK_OPERATIONS: !Ref MaxStackOperations
        RETENTION_DAYS: !Ref RetentionDays
        EXTERNAL_ID: !If [HasExternalId, !Ref ExternalId, !Sub "${AWS::AccountId}:${AWS::Region}:${AWS::StackName}"]
        ACCOUNT_ACCESS: read
        PERMISSIONS_BOUNDARY: !Ref PermissionsBoundary
        NODE_BOUNDARY_ARN: !If [HasNoBoundary, !Ref NodeBoundary, ""]
        CONTROL_PLANE_BOUNDARY_ARN: !If [HasNoBoundary, !Ref ControlPlaneBoundary, ""]
        ROLE_PATH: !Ref RolePath
        ROLE_TAGS: !Ref RoleTags
        ALLOWED_NODE_ROLES: !Ref AllowedNodeRoles
        ALLOWED_NODE_POLICIES: !Ref AllowedNodePolicies
        ADOPTABLE_GROUPS: !Ref AdoptableGroups
        MANAGE_CLUSTERS: !Ref ManageClusters
        DECOMMISSION_CLUSTERS: !Ref DecommissionClusters
        DOCUMENT_RIGHTS: !Ref DocumentRights
        WORKLOAD_BOUNDARY: !Ref WorkloadBoundary
        ALLOWED_WORKLOAD_ROLES: !Ref AllowedWorkloadRoles

Resources:
  # State, events and the front door

  Table:
    Type: AWS::DynamoDB::Table
    Condition: MakesTable
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions:
        - {AttributeName: pk, AttributeType: S}
        - {AttributeName: sk, AttributeType: S}
        - {AttributeName: listPk, AttributeType: S}
        - {AttributeName: listSk, AttributeType: S}
        - {AttributeName: activePk, AttributeType: S}
        - {AttributeName: activeSk, AttributeType: S}
      KeySchema: [{AttributeName: pk, KeyType: HASH}, {AttributeName: sk, KeyType: RANGE}]
      GlobalSecondaryIndexes:
        - IndexName: list
          KeySchema: [{AttributeName: listPk, KeyType: HASH}, {AttributeName: listSk, KeyType: RANGE}]
          Projection: {ProjectionType: ALL}
        - IndexName: active
          KeySchema: [{AttributeName: activePk, KeyType: HASH}, {AttributeName: activeSk, KeyType: RANGE}]
          Projection: {ProjectionType: KEYS_ONLY}
      PointInTimeRecoverySpecification: {PointInTimeRecoveryEnabled: true}
      SSESpecification: !If [HasKey, {SSEEnabled: true, SSEType: KMS, KMSMasterKeyId: !Ref KmsKeyArn}, !Ref AWS::NoValue]
      StreamSpecification: {StreamViewType: NEW_AND_OLD_IMAGES}
      TimeToLiveSpecification: {AttributeName: expiresAt, Enabled: true}

  Bus:
    Type: AWS::Events::EventBus
    Properties:
      Name: !Ref AWS::StackName

  # Only AWS can send an event whose source begins with "aws.", so other accounts can forward but not command.
  BusForAccounts:
    Type: AWS::Events::EventBusPolicy
    Condition: HasAccounts
    Properties:
      EventBusName: !Ref Bus
      # CloudFormation takes this id for the resource's name, which no other stack of the region may have.
      StatementId: !Sub ${AWS::StackName}-accounts
      Statement:
        Effect: Allow
        Principal: {AWS: !Split [",", !Ref AllowedAccounts]}
        Action: events:PutEvents
        Resource: !GetAtt Bus.Arn
        Condition:
          ForAllValues:StringEquals:
            events:source: [aws.cloudformation, aws.ec2, aws.autoscaling]
            events:detail-type:
              - CloudFormation Stack Status Change
              - EC2 Instance Rebalance Recommendation
              - EC2 Instance-terminate Lifecycle Action
              - EC2 Spot Instance Interruption Warning

  BusForOrganization:
    Type: AWS::Events::EventBusPolicy
    Condition: HasOrganization
    Properties:
      EventBusName: !Ref Bus
      StatementId: !Sub ${AWS::StackName}-organization
      Statement:
        Effect: Allow
        Principal: "*"
        Action: events:PutEvents
        Resource: !GetAtt Bus.Arn
        Condition:
          ForAllValues:StringEquals:
            events:source: [aws.cloudformation, aws.ec2, aws.autoscaling]
            events:detail-type:
              - CloudFormation Stack Status Change
              - EC2 Instance Rebalance Recommendation
              - EC2 Instance-terminate Lifecycle Action
              - EC2 Spot Instance Interruption Warning
          StringEquals: {aws:PrincipalOrgID: !Ref OrganizationId}

  Api:
    Type: AWS::Serverless::Api
    Properties:
      Name: !Ref AWS::StackName
      StageName: api
      OpenApiVersion: "3.0.1"
      EndpointConfiguration: {Type: REGIONAL}
      TracingEnabled: true
      AccessLogSetting: !If
        - KeepsAccessLog
        - DestinationArn: !GetAtt AccessLogs.Arn
          Format: >-
            {"requestId": "$context.requestId", "time": "$context.requestTime", "caller": "$context.identity.userArn",
            "accessKey": "$context.identity.accessKey", "sourceIp": "$context.identity.sourceIp",
            "method": "$context.httpMethod", "path": "$context.path",
            "status": "$context.status", "milliseconds": "$context.responseLatency"}
        - !Ref AWS::NoValue
      # The stage cannot log before the account has its role, and DependsOn takes no condition.
      Variables:
        logsRole: !If [CreatesApiLogsRole, !Ref ApiAccount, !Ref ApiLogsRole]
      Auth:
        DefaultAuthorizer: AWS_IAM
        # Otherwise SAM invokes the functions as the caller, who would need a right to do that directly.
        InvokeRole: NONE
      MethodSettings:
        - {ResourcePath: "/*", HttpMethod: "*", ThrottlingRateLimit: !Ref RequestsPerSecond, ThrottlingBurstLimit: 200}
      GatewayResponses:
        MISSING_AUTHENTICATION_TOKEN:
          StatusCode: 403
          ResponseParameters:
            Headers: {Content-Type: "'application/problem+json'"}
          ResponseTemplates:
            application/json: >-
              {"type": "urn:poolkeeper:problem:Forbidden", "title": "Unsigned request, or no such route", "status": 403,
              "detail": $context.error.messageString, "code": "Forbidden"}
        INVALID_SIGNATURE:
          StatusCode: 403
          ResponseParameters:
            Headers: {Content-Type: "'application/problem+json'"}
          ResponseTemplates:
            application/json: >-
              {"type": "urn:poolkeeper:problem:Forbidden", "title": "The signature is not valid", "status": 403,
              "detail": $context.error.messageString, "code": "Forbidden"}
        EXPIRED_TOKEN:
          StatusCode: 403
          ResponseParameters:
            Headers: {Content-Type: "'application/problem+json'"}
          ResponseTemplates:
            application/json: >-
              {"type": "urn:poolkeeper:problem:Forbidden", "title": "The credentials have expired", "status": 403,
              "detail": $context.error.messageString, "code": "Forbidden"}
        ACCESS_DENIED:
          StatusCode: 403
          ResponseParameters:
            Headers: {Content-Type: "'application/problem+json'"}
          ResponseTemplates:
            application/json: >-
              {"type": "urn:poolkeeper:problem:Forbidden", "title": "Access denied", "status": 403,
              "detail": $context.error.messageString, "code": "Forbidden"}
        REQUEST_TOO_LARGE:
          StatusCode: 413
          ResponseParameters:
            Headers: {Content-Type: "'application/problem+json'"}
          ResponseTemplates:
            application/json: >-
              {"type": "urn:poolkeeper:problem:BodyTooLarge", "title": "The request is too large", "status": 413,
              "detail": $context.error.messageString, "code": "BodyTooLarge"}
        THROTTLED:
          StatusCode: 429
          ResponseParameters:
            Headers: {Content-Type: "'application/problem+json'"}
          ResponseTemplates:
            application/json: >-
              {"type": "urn:poolkeeper:problem:Throttled", "title": "Too many requests", "status": 429,
              "detail": $context.error.messageString, "code": "Throttled"}
        DEFAULT_5XX:
          StatusCode: 503
          ResponseParameters:
            Headers: {Content-Type: "'application/problem+json'"}
          ResponseTemplates:
            application/json: >-
              {"type": "urn:poolkeeper:problem:TryAgain", "title": "Try again", "status": 503,
              "detail": $context.error.messageString, "code": "TryAgain"}

  CoreLayer:
    Type: AWS::Serverless::LayerVersion
    Properties:
      ContentUri: layers/core
      CompatibleRuntimes: [python3.13]
      CompatibleArchitectures: [arm64]
      RetentionPolicy: Delete
    Metadata:
      BuildMethod: python3.13
      BuildArchitecture: arm64

  FunctionLogs:
    Type: AWS::Logs::LogGroup
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      RetentionInDays: !Ref LogRetentionDays
      KmsKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]

  AccessLogs:
    Type: AWS::Logs::LogGroup
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      RetentionInDays: !Ref LogRetentionDays
      KmsKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]

  # Both outlive this stack, because the account's other APIs may have come to log through them.
  ApiAccount:
    Type: AWS::ApiGateway::Account
    # An account that has never had an API may have no settings to change.
    DependsOn: Api
    Condition: CreatesApiLogsRole
    DeletionPolicy: Retain
    UpdateReplacePolicy: Retain
    Properties:
      CloudWatchRoleArn: !GetAtt ApiAccountRole.Arn

  ApiAccountRole:
    Type: AWS::IAM::Role
    Condition: CreatesApiLogsRole
    DeletionPolicy: Retain
    UpdateReplacePolicy: Retain
    Properties:
      Path: !Sub ${OwnRolePath}poolkeeper/
      PermissionsBoundary: !If [HasBoundary, !Sub "arn:${AWS::Partition}:iam::${AWS::AccountId}:policy/${PermissionsBoundary}", !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: apigateway.amazonaws.com}, Action: sts:AssumeRole}
      ManagedPolicyArns:
        - !Sub arn:${AWS::Partition}:iam::aws:policy/service-role/AmazonAPIGatewayPushToCloudWatchLogs
      Policies: !If
        - HasKey
        - - PolicyName: logs
            PolicyDocument:
              Version: "2012-10-17"
              Statement:
                - Effect: Allow
                  Action: [kms:Decrypt, kms:DescribeKey, kms:GenerateDataKey*]
                  Resource: !Ref KmsKeyArn
                  Condition:
                    StringLike: {kms:ViaService: [logs.*]}
        - !Ref AWS::NoValue

  # Functions that something outside triggers

  ApiReadFunction:
    Type: AWS::Serverless::Function
    Properties:
      CodeUri: functions/api_read
      Timeout: 28
      Policies:
        - !Ref ReadTablePolicy
        - !Ref ReadAccountsPolicy
        - !Ref KubernetesPolicy
        - Version: "2012-10-17"
          Statement:
            - Effect: Allow
              Action: dynamodb:BatchGetItem
              Resource: !If [MakesTable, !GetAtt Table.Arn, !Select [0, !Split ["/stream/", !Ref ExistingTableStreamArn]]]
            - Sid: ExplainPools
              Effect: Allow
              Action: [autoscaling:DescribeScalingActivities, cloudtrail:LookupEvents]
              Resource: "*"
            - Sid: ShowStacks
              Effect: Allow
              Action: [cloudformation:DescribeStackResources, cloudformation:GetTemplate]
              Resource: !Sub arn:${AWS::Partition}:cloudformation:*:${AWS::AccountId}:stack/poolkeeper-*
            - Sid: Discover
              Effect: Allow
              Action:
                - autoscaling:DescribeLaunchConfigurations
                - cloudformation:DescribeStackResources
                - cloudformation:DescribeStacks
                - cloudformation:ListStacks
                - ec2:DescribeLaunchTemplateVersions
                - eks:ListNodegroups
              Resource: "*"
            - Sid: ReadConsoles
              Effect: Allow
              Action: ec2:GetConsoleOutput
              Resource: !Sub arn:${AWS::Partition}:ec2:*:${AWS::AccountId}:instance/*
              Condition:
                "Null": {aws:ResourceTag/poolkeeper.io/pool: "false"}
            - Sid: FollowLogCollection
              Effect: Allow
              Action: ssm:ListCommandInvocations
              Resource: "*"
            - Sid: SignLogLinks
              Effect: Allow
              Action: s3:GetObject
              Resource: !Sub arn:${AWS::Partition}:s3:::poolkeeper-cluster-*/logs/*
      Events:
        Get:
          Type: Api
          Properties: {RestApiId: !Ref Api, Method: GET, Path: "/v1/{proxy+}"}

  ApiWriteFunction:
    Type: AWS::Serverless::Function
    Properties:
      CodeUri: functions/api_write
      Timeout: 28
      MemorySize: 2048
      Environment: {Variables: {ACCOUNT_ACCESS: plan, LAUNCH_ROLE_ARN: !GetAtt NodesFunctionRole.Arn}}
      Policies:
        - !Ref ReadTablePolicy
        - !Ref WriteTablePolicy
        - !Ref KubernetesPolicy
        - !Ref PlanPolicy
        - !Ref StartOperationsPolicy
        - Version: "2012-10-17"
          Statement:
            - Effect: Allow
              Action: states:SendTaskSuccess
              Resource: "*"
            - Effect: Allow
              Action: events:DescribeEventBus
              Resource: !GetAtt Bus.Arn
            - Sid: CheckAccess
              Effect: Allow
              Action: eks:ListAssociatedAccessPolicies
              Resource: !Sub arn:${AWS::Partition}:eks:*:${AWS::AccountId}:access-entry/*/role/${AWS::AccountId}/*poolkeeper-cluster-*
            - Sid: CheckRoles
              Effect: Allow
              Action: [iam:GetRole, iam:SimulatePrincipalPolicy]
              Resource:
                - !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:role${OwnRolePath}poolkeeper/*
                # A role that is missing has no path.
                - !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:role/poolkeeper-target-*
                - !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:role/*AWSServiceRoleFor*
            - Sid: CheckBoundary
              Effect: Allow
              Action: iam:GetPolicy
              Resource: !If
                - HasBoundary
                - !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:policy/${PermissionsBoundary}
                - !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:policy/poolkeeper-nodes/*
            - Sid: CheckAccount
              Effect: Allow
              Action:
                - ec2:DescribeNatGateways
                - ec2:GetEbsDefaultKmsKeyId
                - events:DescribeRule
                - events:ListRuleNamesByTarget
                - kms:DescribeKey
                - kms:GetKeyPolicy
                - kms:ListGrants
              Resource: "*"
            - Sid: ReadConsoles
              Effect: Allow
              Action: ec2:GetConsoleOutput
              Resource: !Sub arn:${AWS::Partition}:ec2:*:${AWS::AccountId}:instance/*
              Condition:
                "Null": {aws:ResourceTag/poolkeeper.io/pool: "false"}
            - Sid: FindAgents
              Effect: Allow
              Action: ssm:DescribeInstanceInformation
              Resource: "*"
            - Sid: UseScriptDocuments
              Effect: Allow
              Action: ssm:SendCommand
              Resource:
                - !Sub arn:${AWS::Partition}:ssm:*::document/AWS-RunPowerShellScript
                - !Sub arn:${AWS::Partition}:ssm:*::document/AWS-RunShellScript
            - Sid: CollectLogs
              Effect: Allow
              Action: ssm:SendCommand
              Resource: !Sub arn:${AWS::Partition}:ec2:*:${AWS::AccountId}:instance/*
              Condition:
                "Null": {ssm:resourceTag/poolkeeper.io/pool: "false"}
      Events:
        Post:
          Type: Api
          Properties: {RestApiId: !Ref Api, Method: POST, Path: "/v1/{proxy+}"}
        Put:
          Type: Api
          Properties: {RestApiId: !Ref Api, Method: PUT, Path: "/v1/{proxy+}"}
        Patch:
          Type: Api
          Properties: {RestApiId: !Ref Api, Method: PATCH, Path: "/v1/{proxy+}"}
        Delete:
          Type: Api
          Properties: {RestApiId: !Ref Api, Method: DELETE, Path: "/v1/{proxy+}"}

  OnCommandFunction:
    Type: AWS::Serverless::Function
    Properties:
      CodeUri: functions/on_command
      Timeout: 60
      MemorySize: 2048
      Environment: {Variables: {ACCOUNT_ACCESS: plan}}
      Policies:
        - !Ref ReadTablePolicy
        - !Ref WriteTablePolicy
        - !Ref KubernetesPolicy
        - !Ref PlanPolicy
        - !Ref StartOperationsPolicy
        - Version: "2012-10-17"
          Statement:
            - Effect: Allow
              Action: events:PutEvents
              Resource: !GetAtt Bus.Arn
            - !If
              - HasKey
              - Effect: Allow
                Action: [kms:Decrypt, kms:GenerateDataKey]
                Resource: !Ref KmsKeyArn
                Condition:
                  StringLike: {kms:ViaService: [sqs.*]}
              - !Ref AWS::NoValue
      EventInvokeConfig:
        # A command that is hours late may undo what was asked since, so it goes to the queue for a person to judge.
        MaximumEventAgeInSeconds: 3600
        DestinationConfig:
          OnFailure: {Type: SQS, Destination: !GetAtt FailedInvocations.Arn}
      Events:
        Command:
          Type: EventBridgeRule
          Properties:
            EventBusName: !Ref Bus
            Pattern:
              detail-type: [Node Pool Command]
              account: [!Ref AWS::AccountId]
            RetryPolicy: {MaximumEventAgeInSeconds: 3600}
            DeadLetterConfig: {Arn: !GetAtt UndeliveredEvents.Arn}

  OnScheduleFunction:
    Type: AWS::Serverless::Function
    Properties:
      CodeUri: functions/on_schedule
      Timeout: 60
      MemorySize: 2048
      Environment: {Variables: {ACCOUNT_ACCESS: plan}}
      Policies:
        - !Ref ReadTablePolicy
        - !Ref WriteTablePolicy
        - !Ref KubernetesPolicy
        - !Ref PlanPolicy
        - !Ref StartOperationsPolicy
        - Version: "2012-10-17"
          Statement:
            - Effect: Allow
              Action: scheduler:DeleteSchedule
              Resource: !Sub arn:${AWS::Partition}:scheduler:${AWS::Region}:${AWS::AccountId}:schedule/${AWS::StackName}/*
            - !If
              - HasKey
              - Effect: Allow
                Action: [kms:Decrypt, kms:GenerateDataKey]
                Resource: !Ref KmsKeyArn
                Condition:
                  StringLike: {kms:ViaService: [sqs.*]}
              - !Ref AWS::NoValue
      EventInvokeConfig:
        DestinationConfig:
          OnFailure: {Type: SQS, Destination: !GetAtt FailedInvocations.Arn}

  Schedules:
    Type: AWS::Scheduler::ScheduleGroup
    Properties:
      Name: !Ref AWS::StackName

  SchedulerRole:
    Type: AWS::IAM::Role
    Properties:
      Path: !Sub ${OwnRolePath}poolkeeper/
      PermissionsBoundary: !If [HasBoundary, !Sub "arn:${AWS::Partition}:iam::${AWS::AccountId}:policy/${PermissionsBoundary}", !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: scheduler.amazonaws.com}
            Action: sts:AssumeRole
            Condition:
              StringEquals: {aws:SourceAccount: !Ref AWS::AccountId}
      Policies:
        - PolicyName: deliver
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: lambda:InvokeFunction
                Resource: !GetAtt OnScheduleFunction.Arn
              - Effect: Allow
                Action: sqs:SendMessage
                Resource: !GetAtt UndeliveredEvents.Arn
              - !If
                - HasKey
                - Effect: Allow
                  Action: [kms:Decrypt, kms:GenerateDataKey]
                  Resource: !Ref KmsKeyArn
                  Condition:
                    StringLike: {kms:ViaService: [sqs.*]}
                - !Ref AWS::NoValue

  OnInstanceEventFunction:
    Type: AWS::Serverless::Function
    Properties:
      CodeUri: functions/on_instance_event
      Timeout: 60
      MemorySize: 2048
      Environment: {Variables: {ACCOUNT_ACCESS: plan}}
      Policies:
        - !Ref ReadTablePolicy
        - !Ref WriteTablePolicy
        - !Ref KubernetesPolicy
        - !Ref PlanPolicy
        - !Ref StartOperationsPolicy
        - !If
          - HasKey
          - Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [kms:Decrypt, kms:GenerateDataKey]
                Resource: !Ref KmsKeyArn
                Condition:
                  StringLike: {kms:ViaService: [sqs.*]}
          - !Ref AWS::NoValue
      EventInvokeConfig:
        DestinationConfig:
          OnFailure: {Type: SQS, Destination: !GetAtt FailedInvocations.Arn}
      Events:
        Spot:
          Type: EventBridgeRule
          Properties:
            Pattern:
              source: [aws.ec2]
              detail-type: [EC2 Spot Instance Interruption Warning, EC2 Instance Rebalance Recommendation]
            DeadLetterConfig: {Arn: !GetAtt UndeliveredEvents.Arn}
        ForwardedSpot:
          Type: EventBridgeRule
          Properties:
            EventBusName: !Ref Bus
            Pattern:
              source: [aws.ec2]
              detail-type: [EC2 Spot Instance Interruption Warning, EC2 Instance Rebalance Recommendation]
            DeadLetterConfig: {Arn: !GetAtt UndeliveredEvents.Arn}
        Termination:
          Type: EventBridgeRule
          Properties:
            Pattern:
              source: [aws.autoscaling]
              detail-type: [EC2 Instance-terminate Lifecycle Action]
              detail: {LifecycleHookName: [poolkeeper-drain]}
            DeadLetterConfig: {Arn: !GetAtt UndeliveredEvents.Arn}
        ForwardedTermination:
          Type: EventBridgeRule
          Properties:
            EventBusName: !Ref Bus
            Pattern:
              source: [aws.autoscaling]
              detail-type: [EC2 Instance-terminate Lifecycle Action]
              detail: {LifecycleHookName: [poolkeeper-drain]}
            DeadLetterConfig: {Arn: !GetAtt UndeliveredEvents.Arn}

  OnStackStatusFunction:
    Type: AWS::Serverless::Function
    Properties:
      CodeUri: functions/on_stack_status
      Timeout: 30
      Policies:
        - !Ref ReadTablePolicy
        - !Ref WriteTablePolicy
        - !Ref ReadAccountsPolicy
        - Version: "2012-10-17"
          Statement:
            - Effect: Allow
              Action: states:SendTaskSuccess
              Resource: "*"
            - !If
              - HasKey
              - Effect: Allow
                Action: [kms:Decrypt, kms:GenerateDataKey]
                Resource: !Ref KmsKeyArn
                Condition:
                  StringLike: {kms:ViaService: [sqs.*]}
              - !Ref AWS::NoValue
      EventInvokeConfig:
        DestinationConfig:
          OnFailure: {Type: SQS, Destination: !GetAtt FailedInvocations.Arn}
      Events:
        StackStatus:
          Type: EventBridgeRule
          Properties:
            Pattern:
              source: [aws.cloudformation]
              detail-type: [CloudFormation Stack Status Change]
              detail:
                stack-id:
                  - prefix: !Sub arn:${AWS::Partition}:cloudformation:${AWS::Region}:${AWS::AccountId}:stack/poolkeeper-
            DeadLetterConfig: {Arn: !GetAtt UndeliveredEvents.Arn}
        Forwarded:
          Type: EventBridgeRule
          Properties:
            EventBusName: !Ref Bus
            Pattern:
              source: [aws.cloudformation]
              detail-type: [CloudFormation Stack Status Change]
            DeadLetterConfig: {Arn: !GetAtt UndeliveredEvents.Arn}

  OnTableChangeFunction:
    Type: AWS::Serverless::Function
    Properties:
      CodeUri: functions/on_table_change
      Timeout: 60
      Environment:
        Variables:
          NOTIFICATION_TOPIC_ARN: !Ref Notifications
          SCHEDULE_FUNCTION_ARN: !GetAtt OnScheduleFunction.Arn
          SCHEDULE_ROLE_ARN: !GetAtt SchedulerRole.Arn
          SCHEDULE_QUEUE_ARN: !GetAtt UndeliveredEvents.Arn
      Role: !GetAtt OnTableChangeFunctionRole.Arn
      Events:
        Changes:
          Type: DynamoDB
          Properties:
            Stream: !If [MakesTable, !GetAtt Table.StreamArn, !Ref ExistingTableStreamArn]
            StartingPosition: TRIM_HORIZON
            BatchSize: 25
            FunctionResponseTypes: [ReportBatchItemFailures]
            MaximumRecordAgeInSeconds: 21600
            DestinationConfig:
              OnFailure: {Type: SQS, Destination: !GetAtt FailedInvocations.Arn}
            FilterCriteria:
              Filters:
                - Pattern: '{"dynamodb": {"Keys": {"sk": {"S": [{"prefix": "POOL#"}]}}}}'
                - Pattern: '{"dynamodb": {"NewImage": {"announce": {"S": ["yes"]}}}}'

  # Written out, because the role that SAM makes could read the stream of every table.
  OnTableChangeFunctionRole:
    Type: AWS::IAM::Role
    Properties:
      Path: !Sub ${OwnRolePath}poolkeeper/
      PermissionsBoundary: !If [HasBoundary, !Sub "arn:${AWS::Partition}:iam::${AWS::AccountId}:policy/${PermissionsBoundary}", !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}
      ManagedPolicyArns:
        - !Sub arn:${AWS::Partition}:iam::aws:policy/service-role/AWSLambdaBasicExecutionRole
        - !Sub arn:${AWS::Partition}:iam::aws:policy/AWSXRayDaemonWriteAccess
      Policies:
        - PolicyName: announce
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [dynamodb:DescribeStream, dynamodb:GetRecords, dynamodb:GetShardIterator]
                Resource: !If [MakesTable, !GetAtt Table.StreamArn, !Ref ExistingTableStreamArn]
              - Effect: Allow
                Action: dynamodb:ListStreams
                Resource: "*"
              - Effect: Allow
                Action: events:PutEvents
                Resource: !GetAtt Bus.Arn
              - Effect: Allow
                Action: sns:Publish
                Resource: !Ref Notifications
              - Effect: Allow
                Action: sqs:SendMessage
                Resource: !GetAtt FailedInvocations.Arn
              - !If
                - HasKey
                - Effect: Allow
                  Action: [kms:Decrypt, kms:GenerateDataKey]
                  Resource: !Ref KmsKeyArn
                  Condition:
                    StringLike: {kms:ViaService: [dynamodb.*, sns.*, sqs.*]}
                - !Ref AWS::NoValue
              - !If
                - HasKey
                - Effect: Allow
                  Action: [kms:Decrypt, kms:DescribeKey, kms:GenerateDataKey*]
                  Resource: !Ref KmsKeyArn
                  Condition:
                    StringLike: {kms:ViaService: [logs.*]}
                - !Ref AWS::NoValue
              - Effect: Allow
                Action: [scheduler:CreateSchedule, scheduler:DeleteSchedule]
                Resource: !Sub arn:${AWS::Partition}:scheduler:${AWS::Region}:${AWS::AccountId}:schedule/${AWS::StackName}/*
              - Effect: Allow
                Action: iam:PassRole
                Resource: !GetAtt SchedulerRole.Arn
                Condition:
                  StringEquals: {iam:PassedToService: scheduler.amazonaws.com}
              - Effect: Allow
                Action: dynamodb:DeleteItem
                Resource: !If [MakesTable, !GetAtt Table.Arn, !Select [0, !Split ["/stream/", !Ref ExistingTableStreamArn]]]
                Condition:
                  ForAllValues:StringLike: {dynamodb:LeadingKeys: "SCALING#*"}

  SweepFunction:
    Type: AWS::Serverless::Function
    Properties:
      CodeUri: functions/sweep
      Environment: {Variables: {SCHEDULE_FUNCTION_ARN: !GetAtt OnScheduleFunction.Arn}}
      Timeout: 55
      Policies:
        - !Ref ReadTablePolicy
        - !Ref WriteTablePolicy
        - !Ref ReadAccountsPolicy
        - !Ref KubernetesPolicy
        - !Ref StartOperationsPolicy
        - Version: "2012-10-17"
          Statement:
            - Effect: Allow
              Action: states:SendTaskSuccess
              Resource: "*"
            - Effect: Allow
              Action: states:DescribeExecution
              Resource: !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:execution:${AWS::StackName}-*
            - !If
              - HasKey
              - Effect: Allow
                Action: [kms:Decrypt, kms:GenerateDataKey]
                Resource: !Ref KmsKeyArn
                Condition:
                  StringLike: {kms:ViaService: [sqs.*]}
              - !Ref AWS::NoValue
            - Effect: Allow
              Action: lambda:InvokeFunction
              Resource: !GetAtt OnScheduleFunction.Arn
      EventInvokeConfig:
        DestinationConfig:
          OnFailure: {Type: SQS, Destination: !GetAtt FailedInvocations.Arn}
      Events:
        Regularly:
          Type: Schedule
          Properties:
            # It has no dead-letter queue: the first tick can come before the rule may invoke, and the next makes up for it.
            Schedule: !Ref SweepSchedule
        ExecutionEnded:
          Type: EventBridgeRule
          Properties:
            Pattern:
              source: [aws.states]
              detail-type: [Step Functions Execution Status Change]
              detail:
                status: [ABORTED, TIMED_OUT, FAILED]
                stateMachineArn:
                  - !Ref CreateNodePoolMachine
                  - !Ref UpdateNodePoolMachine
                  - !Ref DeleteNodePoolMachine
                  - !Ref RegisterClusterMachine
                  - !Ref ApplyClusterMachine
                  - !Ref ChoreMachine
            DeadLetterConfig: {Arn: !GetAtt UndeliveredEvents.Arn}

  ObserveFunction:
    Type: AWS::Serverless::Function
    Properties:
      CodeUri: functions/observe
      Timeout: 280
      MemorySize: 512
      Policies:
        - !Ref ReadTablePolicy
        - !Ref WriteTablePolicy
        - !Ref ReadAccountsPolicy
        - !Ref KubernetesPolicy
        - Version: "2012-10-17"
          Statement:
            - Sid: ObservePools
              Effect: Allow
              Action: [ec2:DescribeImages, ec2:DescribeInstanceStatus, eks:DescribeClusterVersions]
              Resource: "*"
            - Sid: ReadReleases
              Effect: Allow
              Action: ssm:GetParameter
              Resource: !Sub arn:${AWS::Partition}:ssm:*::parameter/aws/service/*
      # The next pass makes up for one that is lost, and what it has not seen turns unknown by itself.
      EventInvokeConfig: {MaximumRetryAttempts: 0, MaximumEventAgeInSeconds: 240}
      Events:
        Regularly:
          Type: Schedule
          Properties:
            Schedule: !Ref ObserveSchedule

  # Functions that the state machines call. AbortGraceSeconds must cover their timeouts.

  AdmitFunction:
    Type: AWS::Serverless::Function
    Properties:
      CodeUri: functions/step_admit
      Timeout: 60
      MemorySize: 2048
      Environment: {Variables: {ACCOUNT_ACCESS: plan}}
      Policies:
        - !Ref ReadTablePolicy
        - !Ref WriteTablePolicy
        - !Ref KubernetesPolicy
        - !Ref PlanPolicy
        - Version: "2012-10-17"
          Statement:
            - Effect: Allow
              Action: states:SendTaskSuccess
              Resource: "*"

  ApplyFunction:
    Type: AWS::Serverless::Function
    Properties:
      CodeUri: functions/step_apply
      Timeout: 60
      MemorySize: 2048
      Environment: {Variables: {ACCOUNT_ACCESS: plan}}
      Policies:
        - !Ref ReadTablePolicy
        - !Ref WriteTablePolicy
        - !Ref KubernetesPolicy
        - !Ref PlanPolicy
        - !Ref StartOperationsPolicy
        - Version: "2012-10-17"
          Statement:
            - Effect: Allow
              Action: states:SendTaskSuccess
              Resource: "*"

  CampaignFunction:
    Type: AWS::Serverless::Function
    Properties:
      CodeUri: functions/step_campaign
      Timeout: 60
      MemorySize: 2048
      Environment: {Variables: {ACCOUNT_ACCESS: plan}}
      Policies:
        - !Ref ReadTablePolicy
        - !Ref WriteTablePolicy
        - !Ref KubernetesPolicy
        - !Ref PlanPolicy
        - !Ref StartOperationsPolicy
        - Version: "2012-10-17"
          Statement:
            - Effect: Allow
              Action: states:SendTaskSuccess
              Resource: "*"

  StackFunction:
    Type: AWS::Serverless::Function
    Properties:
      CodeUri: functions/step_stack
      Environment: {Variables: {ACCOUNT_ACCESS: write}}
      Timeout: 60
      Policies:
        - !Ref ReadTablePolicy
        - !Ref StepPolicy
        - !Ref KubernetesPolicy
        - !Ref ChangeStacksPolicy
        - Version: "2012-10-17"
          Statement:
            - Sid: PrepareManagedGroups
              Effect: Allow
              Action:
                - autoscaling:CreateOrUpdateTags
                - autoscaling:DeleteTags
                - autoscaling:SetInstanceProtection
                - eks:UpdateNodegroupConfig
              Resource:
                - !Sub arn:${AWS::Partition}:autoscaling:*:${AWS::AccountId}:autoScalingGroup:*:autoScalingGroupName/eks-poolkeeper-*
                - !Sub arn:${AWS::Partition}:eks:*:${AWS::AccountId}:nodegroup/*
            - Sid: FindStrayInterfaces
              Effect: Allow
              Action: ec2:DescribeNetworkInterfaces
              Resource: "*"
            - Sid: DeleteStrayInterfaces
              Effect: Allow
              Action: ec2:DeleteNetworkInterface
              Resource: !Sub arn:${AWS::Partition}:ec2:*:${AWS::AccountId}:network-interface/*
              Condition:
                "Null": {aws:ResourceTag/node.k8s.amazonaws.com/instance_id: "false"}
            - Sid: SteerAdoptedGroups
              Effect: Allow
              Action:
                - autoscaling:CreateOrUpdateTags
                - autoscaling:DeleteTags
                - autoscaling:ResumeProcesses
                - autoscaling:SetDesiredCapacity
                - autoscaling:SetInstanceProtection
                - autoscaling:SuspendProcesses
                - autoscaling:UpdateAutoScalingGroup
              Resource: !Sub arn:${AWS::Partition}:autoscaling:*:${AWS::AccountId}:autoScalingGroup:*:autoScalingGroupName/*
              Condition:
                "Null": {aws:ResourceTag/poolkeeper.io/cluster: "false"}
            - Sid: AdoptGroups
              Effect: Allow
              Action: autoscaling:CreateOrUpdateTags
              # Fn::Join takes no variable in its separator.
              Resource: !Split
                - ","
                - !Sub
                  - arn:*:autoscaling:*:*:autoScalingGroup:*:autoScalingGroupName/${Names}
                  - Names: !Join [",arn:*:autoscaling:*:*:autoScalingGroup:*:autoScalingGroupName/", !Split [",", !Ref AdoptableGroups]]

  NodesFunction:
    Type: AWS::Serverless::Function
    Properties:
      CodeUri: functions/step_nodes
      Environment: {Variables: {ACCOUNT_ACCESS: write}}
      Timeout: 60
      MemorySize: 2048
      Policies:
        - !Ref ReadTablePolicy
        - !Ref StepPolicy
        - !Ref KubernetesPolicy
        - !Ref SteerGroupsPolicy
        - !Ref LaunchPolicy
        - Version: "2012-10-17"
          Statement:
            - Sid: MoveNodes
              Effect: Allow
              Action:
                - autoscaling:AttachTrafficSources
                - autoscaling:DeleteTags
                - autoscaling:DetachInstances
                - autoscaling:LaunchInstances
                - autoscaling:PutLifecycleHook
                - autoscaling:SuspendProcesses
                - autoscaling:TerminateInstanceInAutoScalingGroup
              Resource:
                - !Sub arn:${AWS::Partition}:autoscaling:*:${AWS::AccountId}:autoScalingGroup:*:autoScalingGroupName/poolkeeper-*
                - !Sub arn:${AWS::Partition}:autoscaling:*:${AWS::AccountId}:autoScalingGroup:*:autoScalingGroupName/eks-poolkeeper-*
            - Sid: LaunchThroughFleets
              Effect: Allow
              # Auto Scaling launches with its caller's rights. A fleet needs RunInstances too, which sets the limits.
              Action: [ec2:CreateFleet, ec2:DescribeLaunchTemplateVersions]
              Resource: "*"
            - Sid: LaunchTaggedInstances
              Effect: Allow
              Action: ec2:RunInstances
              Resource: !Sub arn:${AWS::Partition}:ec2:*:${AWS::AccountId}:instance/*
              Condition:
                "Null": {aws:RequestTag/poolkeeper.io/pool: "false"}
            - Sid: LaunchWithWhatAPoolNames
              Effect: Allow
              Action: ec2:RunInstances
              NotResource: !Sub arn:${AWS::Partition}:ec2:*:*:instance/*
            - Sid: TagAtLaunch
              Effect: Allow
              Action: ec2:CreateTags
              Resource: "*"
              Condition:
                StringEquals: {ec2:CreateAction: [CreateFleet, RunInstances]}
            - Sid: PassNodeRoles
              Effect: Allow
              Action: iam:PassRole
              Resource: !If
                - HasNodeRoles
                - !Split [",", !Sub "arn:${AWS::Partition}:iam::${AWS::AccountId}:role${RolePath}poolkeeper-*,${AllowedNodeRoles}"]
                - !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:role${RolePath}poolkeeper-*
              Condition:
                StringEquals:
                  iam:PassedToService: [ec2.amazonaws.com, ec2.amazonaws.com.cn]
            - Sid: TendInstances
              Effect: Allow
              Action: [ec2:CreateTags, ec2:DeleteTags, ec2:GetConsoleOutput]
              Resource:
                - !Sub arn:${AWS::Partition}:ec2:*:${AWS::AccountId}:instance/*
                - !Sub arn:${AWS::Partition}:ec2:*:${AWS::AccountId}:volume/*
              Condition:
                "Null": {aws:ResourceTag/poolkeeper.io/pool: "false"}
            - Sid: WatchHealth
              Effect: Allow
              Action:
                - autoscaling:DescribeLifecycleHooks
                - autoscaling:DescribeScalingActivities
                - cloudwatch:DescribeAlarms
                - elasticloadbalancing:DescribeInstanceHealth
                - elasticloadbalancing:DescribeLoadBalancers
                - elasticloadbalancing:DescribeTargetGroups
                - elasticloadbalancing:DescribeTargetHealth
              Resource: "*"
            - Sid: MoveTraffic
              Effect: Allow
              # Load balancers are other people's, so no tag of ours can narrow this.
              Action:
                - elasticloadbalancing:DeregisterInstancesFromLoadBalancer
                - elasticloadbalancing:DeregisterTargets
                - elasticloadbalancing:RegisterInstancesWithLoadBalancer
                - elasticloadbalancing:RegisterTargets
              Resource:
                - !Sub arn:${AWS::Partition}:elasticloadbalancing:*:${AWS::AccountId}:loadbalancer/*
                - !Sub arn:${AWS::Partition}:elasticloadbalancing:*:${AWS::AccountId}:targetgroup/*
            - Sid: RetireAdoptedNodes
              Effect: Allow
              Action: [autoscaling:DetachInstances, autoscaling:TerminateInstanceInAutoScalingGroup]
              Resource: !Sub arn:${AWS::Partition}:autoscaling:*:${AWS::AccountId}:autoScalingGroup:*:autoScalingGroupName/*
              Condition:
                "Null": {aws:ResourceTag/poolkeeper.io/cluster: "false"}
            - Sid: HoldTerminations
              Effect: Allow
              Action:
                - autoscaling:CompleteLifecycleAction
                - autoscaling:DeleteLifecycleHook
                - autoscaling:PutLifecycleHook
                - autoscaling:RecordLifecycleActionHeartbeat
              Resource: !Sub arn:${AWS::Partition}:autoscaling:*:${AWS::AccountId}:autoScalingGroup:*:autoScalingGroupName/*
              Condition:
                "Null": {aws:ResourceTag/poolkeeper.io/cluster: "false"}

  AccessFunction:
    Type: AWS::Serverless::Function
    Properties:
      CodeUri: functions/step_access
      Environment: {Variables: {ACCOUNT_ACCESS: write}}
      Timeout: 60
      Policies:
        - !Ref ReadTablePolicy
        - !Ref StepPolicy
        - !Ref KubernetesPolicy
        - Version: "2012-10-17"
          Statement:
            - Sid: BorrowAdmin
              Effect: !If [BorrowsAdmin, Allow, Deny]
              Action: eks:AssociateAccessPolicy
              Resource: !Sub arn:${AWS::Partition}:eks:*:${AWS::AccountId}:access-entry/*/role/${AWS::AccountId}/*poolkeeper-cluster-*
            - Sid: ReturnAdmin
              Effect: Allow
              Action: eks:DisassociateAccessPolicy
              Resource: !Sub arn:${AWS::Partition}:eks:*:${AWS::AccountId}:access-entry/*/role/${AWS::AccountId}/*poolkeeper-cluster-*

  ClusterFunction:
    Type: AWS::Serverless::Function
    Properties:
      CodeUri: functions/step_cluster
      Environment: {Variables: {ACCOUNT_ACCESS: write}}
      Timeout: 60
      Policies:
        - !Ref ReadTablePolicy
        - !Ref StepPolicy
        - !Ref ChangeStacksPolicy
        - !Ref KubernetesPolicy
        - Version: "2012-10-17"
          Statement:
            - Sid: ApplyDocuments
              Effect: !If [AppliesDocuments, Allow, Deny]
              Action: sts:AssumeRole
              Resource: !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:role${RolePath}poolkeeper-documents-*
            - Sid: FindIssuers
              Effect: Allow
              Action: iam:GetOpenIDConnectProvider
              Resource: !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:oidc-provider/*
            - Sid: MakeDocumentsAdmin
              Effect: !If [DocumentsAreAdmin, Allow, Deny]
              Action: eks:AssociateAccessPolicy
              Resource: !Sub arn:${AWS::Partition}:eks:*:${AWS::AccountId}:access-entry/*/role/${AWS::AccountId}/*poolkeeper-documents-*
            - Sid: NarrowDocuments
              Effect: Allow
              Action: eks:DisassociateAccessPolicy
              Resource: !Sub arn:${AWS::Partition}:eks:*:${AWS::AccountId}:access-entry/*/role/${AWS::AccountId}/*poolkeeper-documents-*
            - Sid: SurveyClusters
              Effect: Allow
              Action:
                - ec2:DescribeAvailabilityZones
                - ec2:DescribeVolumes
                - eks:DescribeAddon
                - eks:DescribeAddonConfiguration
                - eks:DescribeAddonVersions
                - eks:DescribeClusterVersions
                - eks:DescribePodIdentityAssociation
                - eks:ListAddons
                - eks:ListInsights
                - elasticloadbalancing:DescribeLoadBalancers
                - elasticloadbalancing:DescribeTags
              Resource: "*"
            - Sid: Discover
              Effect: Allow
              Action:
                - autoscaling:DescribeLaunchConfigurations
                - cloudformation:DescribeStackResources
                - cloudformation:DescribeStacks
                - cloudformation:ListStacks
                - ec2:DescribeLaunchTemplateVersions
                - eks:ListNodegroups
              Resource: "*"
            - Sid: FindLeftovers
              Effect: Allow
              Action:
                - ec2:DescribeNetworkInterfaces
                - ec2:DescribeSecurityGroups
                - ec2:DescribeSubnets
                - eks:DescribeUpdate
                - elasticloadbalancing:DescribeTargetGroups
                - iam:ListInstanceProfilesForRole
              Resource: "*"
            - Sid: Upgrade
              Effect: !If [ManagesClusters, Allow, Deny]
              # EKS keeps an add-on's Pod Identity associations with its caller's rights.
              Action:
                - eks:CreateAddon
                - eks:CreatePodIdentityAssociation
                - eks:DeletePodIdentityAssociation
                - eks:UpdateAddon
                - eks:UpdateClusterVersion
                - eks:UpdatePodIdentityAssociation
              Resource: !Sub arn:${AWS::Partition}:eks:*:${AWS::AccountId}:*
            - Sid: GiveAddonsRoles
              Effect: Allow
              Action: iam:PassRole
              Resource: !If
                - HasWorkloadRoles
                - !Split [",", !Sub "arn:${AWS::Partition}:iam::${AWS::AccountId}:role${RolePath}poolkeeper-workload-*,${AllowedWorkloadRoles}"]
                - !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:role${RolePath}poolkeeper-workload-*
              Condition:
                StringEquals: {iam:PassedToService: [eks.amazonaws.com, pods.eks.amazonaws.com]}
            - Sid: ReadAddonRoles
              Effect: Allow
              Action: iam:GetRole
              Resource: !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:role/*
            - Sid: KeepAddonRoles
              Effect: !If [ManagesClusters, Allow, Deny]
              # An update that does not name an add-on's role takes it away.
              Action: iam:PassRole
              Resource: !If
                - HasWorkloadRoles
                - !Split [",", !Sub "arn:${AWS::Partition}:iam::*:role/eksctl-*,arn:${AWS::Partition}:iam::*:role/AmazonEKS*,${AllowedWorkloadRoles}"]
                - !Split [",", !Sub "arn:${AWS::Partition}:iam::*:role/eksctl-*,arn:${AWS::Partition}:iam::*:role/AmazonEKS*"]
              Condition:
                StringEquals: {iam:PassedToService: eks.amazonaws.com}
            - Sid: RemoveLeftovers
              Effect: !If [Decommissions, Allow, Deny]
              # Their tags have the cluster's name in the key, which a policy cannot match.
              Action:
                - ec2:DeleteSecurityGroup
                - ec2:DeleteVolume
                - ec2:RevokeSecurityGroupIngress
                - elasticloadbalancing:DeleteLoadBalancer
                - elasticloadbalancing:DeleteTargetGroup
              Resource: "*"
            - Sid: RemoveEksctlStacks
              Effect: !If [Decommissions, Allow, Deny]
              Action: [cloudformation:DeleteStack, cloudformation:DescribeStackEvents, cloudformation:UpdateTerminationProtection]
              Resource:
                - !Sub arn:${AWS::Partition}:cloudformation:*:${AWS::AccountId}:stack/eksctl-*-nodegroup-*
                - !Sub arn:${AWS::Partition}:cloudformation:*:${AWS::AccountId}:stack/EKS-*
            - Sid: RemoveFiles
              Effect: Allow
              Action: [s3:DeleteObject, s3:ListBucket]
              Resource: !Sub arn:${AWS::Partition}:s3:::poolkeeper-cluster-*
              Condition:
                StringEquals: {aws:ResourceAccount: !Ref AWS::AccountId}
            - Sid: DeleteStrayInterfaces
              Effect: Allow
              Action: ec2:DeleteNetworkInterface
              Resource: !Sub arn:${AWS::Partition}:ec2:*:${AWS::AccountId}:network-interface/*
              Condition:
                "Null": {aws:ResourceTag/node.k8s.amazonaws.com/instance_id: "false"}

  OperationFunction:
    Type: AWS::Serverless::Function
    Properties:
      CodeUri: functions/step_operation
      Environment: {Variables: {ACCOUNT_ACCESS: write}}
      Timeout: 60
      Policies:
        - !Ref ReadTablePolicy
        - !Ref StepPolicy
        - !Ref KubernetesPolicy
        - !Ref StartOperationsPolicy
        - !Ref SteerGroupsPolicy
        - Version: "2012-10-17"
          Statement:
            - Sid: RemoveFiles
              Effect: Allow
              Action: [s3:DeleteObject, s3:ListBucket]
              Resource: !Sub arn:${AWS::Partition}:s3:::poolkeeper-cluster-*
              Condition:
                StringEquals: {aws:ResourceAccount: !Ref AWS::AccountId}

  # State machines

  CreateNodePoolMachine:
    Type: AWS::Serverless::StateMachine
    Properties:
      Name: !Sub ${AWS::StackName}-create-node-pool
      DefinitionUri: statemachines/create_node_pool.asl.json
      DefinitionSubstitutions:
        Partition: !Ref AWS::Partition
        AdmitFunction: !GetAtt AdmitFunction.Arn
        OperationFunction: !GetAtt OperationFunction.Arn
        StackMachine: !Ref StackMachine
        NodesMachine: !Ref NodesMachine
      Tracing: {Enabled: true}
      RolePath: !Sub ${OwnRolePath}poolkeeper/
      PermissionsBoundary: !If [HasBoundary, !Sub "arn:${AWS::Partition}:iam::${AWS::AccountId}:policy/${PermissionsBoundary}", !Ref AWS::NoValue]
      Policies:
        - !Ref RunChildrenPolicy
        - Statement:
            - Effect: Allow
              Action: lambda:InvokeFunction
              Resource: [!GetAtt AdmitFunction.Arn, !GetAtt OperationFunction.Arn]

  UpdateNodePoolMachine:
    Type: AWS::Serverless::StateMachine
    Properties:
      Name: !Sub ${AWS::StackName}-update-node-pool
      DefinitionUri: statemachines/update_node_pool.asl.json
      DefinitionSubstitutions:
        Partition: !Ref AWS::Partition
        AdmitFunction: !GetAtt AdmitFunction.Arn
        OperationFunction: !GetAtt OperationFunction.Arn
        StackMachine: !Ref StackMachine
        NodesMachine: !Ref NodesMachine
      Tracing: {Enabled: true}
      RolePath: !Sub ${OwnRolePath}poolkeeper/
      PermissionsBoundary: !If [HasBoundary, !Sub "arn:${AWS::Partition}:iam::${AWS::AccountId}:policy/${PermissionsBoundary}", !Ref AWS::NoValue]
      Policies:
        - !Ref RunChildrenPolicy
        - Statement:
            - Effect: Allow
              Action: lambda:InvokeFunction
              Resource: [!GetAtt AdmitFunction.Arn, !GetAtt OperationFunction.Arn]

  DeleteNodePoolMachine:
    Type: AWS::Serverless::StateMachine
    Properties:
      Name: !Sub ${AWS::StackName}-delete-node-pool
      DefinitionUri: statemachines/delete_node_pool.asl.json
      DefinitionSubstitutions:
        Partition: !Ref AWS::Partition
        AdmitFunction: !GetAtt AdmitFunction.Arn
        OperationFunction: !GetAtt OperationFunction.Arn
        StackMachine: !Ref StackMachine
        NodesMachine: !Ref NodesMachine
      Tracing: {Enabled: true}
      RolePath: !Sub ${OwnRolePath}poolkeeper/
      PermissionsBoundary: !If [HasBoundary, !Sub "arn:${AWS::Partition}:iam::${AWS::AccountId}:policy/${PermissionsBoundary}", !Ref AWS::NoValue]
      Policies:
        - !Ref RunChildrenPolicy
        - Statement:
            - Effect: Allow
              Action: lambda:InvokeFunction
              Resource: [!GetAtt AdmitFunction.Arn, !GetAtt OperationFunction.Arn]

  RegisterClusterMachine:
    Type: AWS::Serverless::StateMachine
    Properties:
      Name: !Sub ${AWS::StackName}-register-cluster
      DefinitionUri: statemachines/register_cluster.asl.json
      DefinitionSubstitutions:
        Partition: !Ref AWS::Partition
        AdmitFunction: !GetAtt AdmitFunction.Arn
        AccessFunction: !GetAtt AccessFunction.Arn
        OperationFunction: !GetAtt OperationFunction.Arn
        StackMachine: !Ref StackMachine
      Tracing: {Enabled: true}
      RolePath: !Sub ${OwnRolePath}poolkeeper/
      PermissionsBoundary: !If [HasBoundary, !Sub "arn:${AWS::Partition}:iam::${AWS::AccountId}:policy/${PermissionsBoundary}", !Ref AWS::NoValue]
      Policies:
        - !Ref RunChildrenPolicy
        - Statement:
            - Effect: Allow
              Action: lambda:InvokeFunction
              Resource: [!GetAtt AdmitFunction.Arn, !GetAtt AccessFunction.Arn, !GetAtt OperationFunction.Arn]

  ApplyClusterMachine:
    Type: AWS::Serverless::StateMachine
    Properties:
      Name: !Sub ${AWS::StackName}-apply-cluster
      DefinitionUri: statemachines/apply_cluster.asl.json
      DefinitionSubstitutions:
        Partition: !Ref AWS::Partition
        AdmitFunction: !GetAtt AdmitFunction.Arn
        ApplyFunction: !GetAtt ApplyFunction.Arn
        OperationFunction: !GetAtt OperationFunction.Arn
      Tracing: {Enabled: true}
      RolePath: !Sub ${OwnRolePath}poolkeeper/
      PermissionsBoundary: !If [HasBoundary, !Sub "arn:${AWS::Partition}:iam::${AWS::AccountId}:policy/${PermissionsBoundary}", !Ref AWS::NoValue]
      Policies:
        - Statement:
            - Effect: Allow
              Action: lambda:InvokeFunction
              Resource: [!GetAtt AdmitFunction.Arn, !GetAtt ApplyFunction.Arn, !GetAtt OperationFunction.Arn]

  CampaignMachine:
    Type: AWS::Serverless::StateMachine
    Properties:
      Name: !Sub ${AWS::StackName}-run-campaign
      DefinitionUri: statemachines/run_campaign.asl.json
      DefinitionSubstitutions:
        Partition: !Ref AWS::Partition
        CampaignFunction: !GetAtt CampaignFunction.Arn
      Tracing: {Enabled: true}
      RolePath: !Sub ${OwnRolePath}poolkeeper/
      PermissionsBoundary: !If [HasBoundary, !Sub "arn:${AWS::Partition}:iam::${AWS::AccountId}:policy/${PermissionsBoundary}", !Ref AWS::NoValue]
      Policies:
        - Statement:
            - Effect: Allow
              Action: lambda:InvokeFunction
              Resource: !GetAtt CampaignFunction.Arn

  ChoreMachine:
    Type: AWS::Serverless::StateMachine
    Properties:
      Name: !Sub ${AWS::StackName}-run-chore
      DefinitionUri: statemachines/run_chore.asl.json
      DefinitionSubstitutions:
        Partition: !Ref AWS::Partition
        AdmitFunction: !GetAtt AdmitFunction.Arn
        ClusterFunction: !GetAtt ClusterFunction.Arn
        OperationFunction: !GetAtt OperationFunction.Arn
      Tracing: {Enabled: true}
      RolePath: !Sub ${OwnRolePath}poolkeeper/
      PermissionsBoundary: !If [HasBoundary, !Sub "arn:${AWS::Partition}:iam::${AWS::AccountId}:policy/${PermissionsBoundary}", !Ref AWS::NoValue]
      Policies:
        - Statement:
            - Effect: Allow
              Action: lambda:InvokeFunction
              Resource: [!GetAtt AdmitFunction.Arn, !GetAtt ClusterFunction.Arn, !GetAtt OperationFunction.Arn]

  StackMachine:
    Type: AWS::Serverless::StateMachine
    Properties:
      Name: !Sub ${AWS::StackName}-run-stack
      DefinitionUri: statemachines/run_stack.asl.json
      DefinitionSubstitutions:
        Partition: !Ref AWS::Partition
        StackFunction: !GetAtt StackFunction.Arn
      Tracing: {Enabled: true}
      RolePath: !Sub ${OwnRolePath}poolkeeper/
      PermissionsBoundary: !If [HasBoundary, !Sub "arn:${AWS::Partition}:iam::${AWS::AccountId}:policy/${PermissionsBoundary}", !Ref AWS::NoValue]
      Policies:
        - Statement:
            - Effect: Allow
              Action: lambda:InvokeFunction
              Resource: [!GetAtt StackFunction.Arn]

  NodesMachine:
    Type: AWS::Serverless::StateMachine
    Properties:
      Name: !Sub ${AWS::StackName}-move-nodes
      DefinitionUri: statemachines/move_nodes.asl.json
      DefinitionSubstitutions:
        Partition: !Ref AWS::Partition
        NodesFunction: !GetAtt NodesFunction.Arn
        OperationFunction: !GetAtt OperationFunction.Arn
      Tracing: {Enabled: true}
      RolePath: !Sub ${OwnRolePath}poolkeeper/
      PermissionsBoundary: !If [HasBoundary, !Sub "arn:${AWS::Partition}:iam::${AWS::AccountId}:policy/${PermissionsBoundary}", !Ref AWS::NoValue]
      Policies:
        - Statement:
            - Effect: Allow
              Action: lambda:InvokeFunction
              Resource: [!GetAtt NodesFunction.Arn, !GetAtt OperationFunction.Arn]

  # Permissions that several roles share.
  # A statement with a Sid concerns a cluster's account, and `make target-template` copies it to
  # templates/target-account.yaml.
  # Keep these logical ids. A renamed policy is a new one, and during an update a role may hold both the old and the
  # new, which count towards IAM's limit of ten.

  # The reads that the functions have in common: the table, and the pools' stacks, groups and instances.
  ReadTablePolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [dynamodb:GetItem, dynamodb:Query]
            Resource:
              - !If [MakesTable, !GetAtt Table.Arn, !Select [0, !Split ["/stream/", !Ref ExistingTableStreamArn]]]
              - !Sub
                - ${TableArn}/index/*
                - TableArn: !If [MakesTable, !GetAtt Table.Arn, !Select [0, !Split ["/stream/", !Ref ExistingTableStreamArn]]]
          - !If
            - HasKey
            - Effect: Allow
              Action: kms:Decrypt
              Resource: !Ref KmsKeyArn
              Condition:
                StringLike: {kms:ViaService: [dynamodb.*]}
            - !Ref AWS::NoValue
          # Whoever writes to a log group under a customer's key needs the key too.
          - !If
            - HasKey
            - Effect: Allow
              Action: [kms:Decrypt, kms:DescribeKey, kms:GenerateDataKey*]
              Resource: !Ref KmsKeyArn
              Condition:
                StringLike: {kms:ViaService: [logs.*]}
            - !Ref AWS::NoValue
          - Sid: ReadStacks
            Effect: Allow
            Action: [cloudformation:DescribeEvents, cloudformation:DescribeStackEvents, cloudformation:DescribeStacks]
            Resource:
              - !Sub arn:${AWS::Partition}:cloudformation:*:${AWS::AccountId}:stack/poolkeeper-*
              - !Sub arn:${AWS::Partition}:cloudformation:*:${AWS::AccountId}:changeSet/poolkeeper-*
          - Sid: ReadNodeGroups
            Effect: Allow
            Action: eks:DescribeNodegroup
            Resource: !Sub arn:${AWS::Partition}:eks:*:${AWS::AccountId}:nodegroup/*
          - Sid: ReadFleet
            Effect: Allow
            Action: [autoscaling:DescribeAutoScalingGroups, ec2:DescribeInstances]
            Resource: "*"

  WriteTablePolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [dynamodb:ConditionCheckItem, dynamodb:DeleteItem, dynamodb:PutItem, dynamodb:UpdateItem]
            Resource: !If [MakesTable, !GetAtt Table.Arn, !Select [0, !Split ["/stream/", !Ref ExistingTableStreamArn]]]

  ReadAccountsPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [sts:AssumeRole, sts:TagSession]
            Resource: !Sub arn:${AWS::Partition}:iam::*:role/*poolkeeper-target-*
            Condition:
              StringEquals: {aws:RequestTag/poolkeeper-access: read}

  # Every step that changes AWS also writes to the table, so the steps need no slot for WriteTablePolicy.
  StepPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [dynamodb:ConditionCheckItem, dynamodb:DeleteItem, dynamodb:PutItem, dynamodb:UpdateItem]
            Resource: !If [MakesTable, !GetAtt Table.Arn, !Select [0, !Split ["/stream/", !Ref ExistingTableStreamArn]]]
          - Effect: Allow
            Action: [sts:AssumeRole, sts:TagSession]
            Resource: !Sub arn:${AWS::Partition}:iam::*:role/*poolkeeper-target-*
            Condition:
              StringEquals: {aws:RequestTag/poolkeeper-access: write}
          - Sid: SignInToKubernetes
            Effect: Allow
            Action: sts:AssumeRole
            Resource: !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:role${RolePath}poolkeeper-cluster-*
          - Effect: Allow
            Action: states:SendTaskSuccess
            Resource: "*"

  ChangeStacksPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: CreateStacks
            Effect: Allow
            Action: cloudformation:CreateStack
            Resource: !Sub arn:${AWS::Partition}:cloudformation:*:${AWS::AccountId}:stack/poolkeeper-*
            Condition:
              StringEquals: {cloudformation:RoleArn: !GetAtt StackRole.Arn}
              "Null": {aws:RequestTag/poolkeeper.io/cluster: "false"}
          - Sid: TagAndReadStacks
            Effect: Allow
            # Tagging is no call of its own, but a part of creating and updating.
            Action:
              - cloudformation:DescribeChangeSet
              - cloudformation:DescribeStackResources
              - cloudformation:GetTemplate
              - cloudformation:TagResource
            Resource: !Sub arn:${AWS::Partition}:cloudformation:*:${AWS::AccountId}:stack/poolkeeper-*
          - Sid: ChangeStacks
            Effect: Allow
            Action:
              - cloudformation:ContinueUpdateRollback
              - cloudformation:CreateChangeSet
              - cloudformation:DeleteChangeSet
              - cloudformation:DeleteStack
              - cloudformation:ExecuteChangeSet
              - cloudformation:UpdateTerminationProtection
            Resource: !Sub arn:${AWS::Partition}:cloudformation:*:${AWS::AccountId}:stack/poolkeeper-*
            Condition:
              "Null": {aws:ResourceTag/poolkeeper.io/cluster: "false"}
          - Sid: PassStackRole
            Effect: Allow
            Action: iam:PassRole
            Resource: !GetAtt StackRole.Arn
            Condition:
              StringEquals: {iam:PassedToService: cloudformation.amazonaws.com}

  KubernetesPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: ReadClusters
            Effect: Allow
            Action: eks:DescribeCluster
            Resource: !Sub arn:${AWS::Partition}:eks:*:${AWS::AccountId}:cluster/*
          - Sid: SignInToRead
            Effect: Allow
            Action: sts:AssumeRole
            Resource: !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:role${RolePath}poolkeeper-cluster-*
            # A cluster's stack puts this tag on the role that evicts, when it adds the one for readers.
            Condition:
              "Null": {aws:ResourceTag/poolkeeper.io/access: "true"}
          - Sid: UseRelays
            Effect: Allow
            Action: lambda:InvokeFunction
            Resource: !Sub arn:${AWS::Partition}:lambda:*:${AWS::AccountId}:function:poolkeeper-relay-*

  PlanPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [sts:AssumeRole, sts:TagSession]
            Resource: !Sub arn:${AWS::Partition}:iam::*:role/*poolkeeper-target-*
            Condition:
              StringEquals: {aws:RequestTag/poolkeeper-access: plan}
          - Sid: SignInToKubernetes
            Effect: Allow
            Action: sts:AssumeRole
            Resource: !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:role${RolePath}poolkeeper-cluster-*
          - Sid: LookUp
            Effect: Allow
            Action:
              - autoscaling:DescribeLifecycleHooks
              - autoscaling:DescribeNotificationConfigurations
              - autoscaling:DescribePolicies
              - autoscaling:DescribeScheduledActions
              - cloudwatch:DescribeAlarms
              - ec2:DescribeCapacityReservations
              - ec2:DescribeImages
              - ec2:DescribeInstanceStatus
              - ec2:DescribeInstanceTypeOfferings
              - ec2:DescribeInstanceTypes
              - ec2:DescribeKeyPairs
              - ec2:DescribePlacementGroups
              - ec2:DescribeRouteTables
              - ec2:DescribeSecurityGroups
              - ec2:DescribeSubnets
              - ec2:DescribeVpcEndpoints
              - eks:DescribeAccessEntry
              - elasticloadbalancing:DescribeTargetGroups
              - iam:GetInstanceProfile
              - iam:ListInstanceProfilesForRole
              - servicequotas:GetServiceQuota
            Resource: "*"
          - Sid: ReadImagesAndFileContents
            Effect: Allow
            Action: [secretsmanager:GetSecretValue, ssm:GetParameter]
            Resource:
              - !Sub arn:${AWS::Partition}:secretsmanager:*:${AWS::AccountId}:secret:poolkeeper/*
              - !Sub arn:${AWS::Partition}:ssm:*:${AWS::AccountId}:parameter/poolkeeper/*
              - !Sub arn:${AWS::Partition}:ssm:*::parameter/aws/service/*
          - Sid: DecryptFileContents
            Effect: Allow
            Action: kms:Decrypt
            Resource: !Sub arn:${AWS::Partition}:kms:*:${AWS::AccountId}:key/*
            Condition:
              StringLike: {kms:ViaService: [secretsmanager.*, ssm.*]}
          - Sid: StoreFiles
            Effect: Allow
            Action: s3:PutObject
            Resource: !Sub arn:${AWS::Partition}:s3:::poolkeeper-cluster-*/*
            Condition:
              StringEquals: {aws:ResourceAccount: !Ref AWS::AccountId}
          - Sid: SealFiles
            Effect: Allow
            Action: [kms:GenerateDataKey, kms:GenerateMac]
            Resource: !Sub arn:${AWS::Partition}:kms:*:${AWS::AccountId}:key/*
            Condition:
              "Null": {aws:ResourceTag/poolkeeper.io/cluster: "false"}
          - Sid: Discover
            Effect: Allow
            Action:
              - autoscaling:DescribeLaunchConfigurations
              - cloudformation:DescribeStackResources
              - cloudformation:DescribeStacks
              - cloudformation:ListStacks
              - ec2:DescribeLaunchTemplateVersions
              - eks:ListNodegroups
            Resource: "*"
          - Sid: ApplyDocuments
            Effect: !If [AppliesDocuments, Allow, Deny]
            Action: sts:AssumeRole
            Resource: !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:role${RolePath}poolkeeper-documents-*
          - Sid: FindIssuers
            Effect: Allow
            Action: iam:GetOpenIDConnectProvider
            Resource: !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:oidc-provider/*
          - Sid: SurveyClusters
            Effect: Allow
            Action:
              - ec2:DescribeAvailabilityZones
              - ec2:DescribeVolumes
              - eks:DescribeAddon
              - eks:DescribeAddonConfiguration
              - eks:DescribeAddonVersions
              - eks:DescribeClusterVersions
              - eks:DescribePodIdentityAssociation
              - eks:ListAddons
              - eks:ListInsights
              - elasticloadbalancing:DescribeLoadBalancers
              - elasticloadbalancing:DescribeTags
            Resource: "*"
          - Sid: ReadTemplates
            Effect: Allow
            Action: cloudformation:GetTemplate
            Resource: !Sub arn:${AWS::Partition}:cloudformation:*:${AWS::AccountId}:stack/poolkeeper-*

  StartOperationsPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: states:StartExecution
            Resource:
              - !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:${AWS::StackName}-*-node-pool
              - !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:${AWS::StackName}-register-cluster
              - !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:${AWS::StackName}-apply-cluster
              - !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:${AWS::StackName}-run-chore
              - !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:${AWS::StackName}-run-campaign

  RunChildrenPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: states:StartExecution
            Resource: [!Ref StackMachine, !Ref NodesMachine]
          - Effect: Allow
            Action: [states:DescribeExecution, states:StopExecution]
            Resource:
              - !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:execution:${StackMachine.Name}:*
              - !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:execution:${NodesMachine.Name}:*
          - Effect: Allow
            Action: [events:DescribeRule, events:PutRule, events:PutTargets]
            Resource: !Sub arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:rule/StepFunctionsGetEventsForStepFunctionsExecutionRule

  SteerGroupsPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: SteerGroups
            Effect: Allow
            Action:
              - autoscaling:CreateOrUpdateTags
              - autoscaling:ResumeProcesses
              - autoscaling:SetDesiredCapacity
              - autoscaling:SetInstanceProtection
              - autoscaling:UpdateAutoScalingGroup
            Resource:
              - !Sub arn:${AWS::Partition}:autoscaling:*:${AWS::AccountId}:autoScalingGroup:*:autoScalingGroupName/poolkeeper-*
              - !Sub arn:${AWS::Partition}:autoscaling:*:${AWS::AccountId}:autoScalingGroup:*:autoScalingGroupName/eks-poolkeeper-*
          - Sid: SteerAdoptedGroups
            Effect: Allow
            Action:
              - autoscaling:CreateOrUpdateTags
              - autoscaling:DeleteTags
              - autoscaling:ResumeProcesses
              - autoscaling:SetDesiredCapacity
              - autoscaling:SetInstanceProtection
              - autoscaling:SuspendProcesses
              - autoscaling:UpdateAutoScalingGroup
            Resource: !Sub arn:${AWS::Partition}:autoscaling:*:${AWS::AccountId}:autoScalingGroup:*:autoScalingGroupName/*
            Condition:
              "Null": {aws:ResourceTag/poolkeeper.io/cluster: "false"}

  # What EC2 does in the name of whoever launches.
  LaunchPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: EncryptVolumes
            Effect: Allow
            # The key may be a pool's, the account's default, or that of an image from another account.
            Action: [kms:CreateGrant, kms:Decrypt, kms:DescribeKey, kms:GenerateDataKeyWithoutPlaintext, kms:ReEncrypt*]
            Resource: "*"
            Condition:
              StringLike: {kms:ViaService: ec2.*}
              BoolIfExists: {kms:GrantIsForAWSResource: "true"}
          - Sid: CreateSpotRole
            Effect: Allow
            Action: iam:CreateServiceLinkedRole
            Resource: "*"
            Condition:
              StringEquals: {iam:AWSServiceName: spot.amazonaws.com}

  # The most that a role made by our stacks can ever do, unless PermissionsBoundary names another limit.
  # It outlives this stack, as the nodes do.
  NodeBoundary:
    Type: AWS::IAM::ManagedPolicy
    Condition: HasNoBoundary
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      Path: /poolkeeper-nodes/
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action:
              - ec2:AssignIpv6Addresses
              - ec2:AssignPrivateIpAddresses
              - ec2:AttachNetworkInterface
              - ec2:CreateNetworkInterface
              - ec2:DeleteNetworkInterface
              - ec2:Describe*
              - ec2:DetachNetworkInterface
              - ec2:ModifyNetworkInterfaceAttribute
              - ec2:UnassignPrivateIpAddresses
              - ec2messages:AcknowledgeMessage
              - ec2messages:DeleteMessage
              - ec2messages:FailMessage
              - ec2messages:Get*
              - ec2messages:SendReply
              - ecr:BatchGetImage
              - ecr:BatchImportUpstreamImage
              - ecr:GetAuthorizationToken
              - ecr:GetDownloadUrlForLayer
              - eks-auth:AssumeRoleForPodIdentity
              - eks:DescribeCluster
              - ssm:UpdateInstanceInformation
              - ssmmessages:Create*Channel
              - ssmmessages:Open*Channel
            Resource: "*"
          - Effect: Allow
            Action: signin:CreateBearerToken
            Resource: !Sub arn:${AWS::Partition}:signin:*:*:service-principal/ecr.amazonaws.com
          - Effect: Allow
            Action: ec2:CreateTags
            Resource: !Sub arn:${AWS::Partition}:ec2:*:*:network-interface/*
          - Effect: Allow
            Action: s3:GetObject
            Resource: !Sub arn:${AWS::Partition}:s3:::poolkeeper-cluster-*/*
          - Effect: Allow
            Action: kms:Decrypt
            Resource: "*"
            Condition:
              StringLike: {kms:ViaService: s3.*}
          - !If
            - HasExtraNodeActions
            - {Effect: Allow, Action: !Split [",", !Ref ExtraNodeActions], Resource: "*"}
            - !Ref AWS::NoValue

  # The same for a control plane's role: AmazonEKSClusterPolicy, AmazonEKSVPCResourceController and the secrets' key.
  ControlPlaneBoundary:
    Type: AWS::IAM::ManagedPolicy
    Condition: HasNoBoundary
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      Path: /poolkeeper-control-planes/
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action:
              - autoscaling:DescribeAutoScalingGroups
              - autoscaling:UpdateAutoScalingGroup
              - ec2:*NetworkInterface*
              - ec2:*PrivateIpAddresses
              - ec2:*SecurityGroup
              - ec2:*SecurityGroupIngress
              - ec2:*Volume
              - ec2:CreateRoute
              - ec2:CreateTags
              - ec2:DeleteRoute
              - ec2:Describe*
              - ec2:ModifyInstanceAttribute
              - elasticloadbalancing:*Listener*
              - elasticloadbalancing:*LoadBalancer*
              - elasticloadbalancing:*Target*
              - elasticloadbalancing:AddTags
              - elasticloadbalancing:ConfigureHealthCheck
              - kms:DescribeKey
            Resource: "*"
          - Effect: Allow
            Action: iam:CreateServiceLinkedRole
            Resource: "*"
            Condition:
              StringEquals: {iam:AWSServiceName: elasticloadbalancing.amazonaws.com}
          - Effect: Allow
            Action: [kms:Decrypt, kms:Encrypt, kms:ListGrants]
            Resource: "*"
            Condition:
              "Null": {aws:ResourceTag/poolkeeper.io/secrets: "false"}

  # CloudFormation acts as this role on the clusters' and the pools' stacks, also after this stack is gone.
  StackRole:
    Type: AWS::IAM::Role
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      Path: !Sub ${OwnRolePath}poolkeeper/
      PermissionsBoundary: !If [HasBoundary, !Sub "arn:${AWS::Partition}:iam::${AWS::AccountId}:policy/${PermissionsBoundary}", !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: cloudformation.amazonaws.com}, Action: sts:AssumeRole}
      ManagedPolicyArns:
        - !If [ManagesClusters, !Ref StackRoleClustersPolicy, !Ref AWS::NoValue]
        - !If [MakesWorkloadRoles, !Ref StackRoleWorkloadsPolicy, !Ref AWS::NoValue]
      Policies:
        - PolicyName: stacks
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: Read
                Effect: Allow
                Action:
                  - autoscaling:Describe*
                  - ec2:Describe*
                  - eks:DescribeAccessEntry
                  - eks:DescribeNodegroup
                  - eks:DescribeUpdate
                  - eks:ListAssociatedAccessPolicies
                  - eks:ListUpdates
                  - elasticloadbalancing:Describe*
                  - iam:GetInstanceProfile
                  - iam:GetRole
                  - iam:GetRolePolicy
                  - iam:ListAttachedRolePolicies
                  - iam:ListRolePolicies
                Resource: "*"
              - Sid: Groups
                Effect: Allow
                Action:
                  - autoscaling:AttachLoadBalancerTargetGroups
                  - autoscaling:AttachTrafficSources
                  - autoscaling:CreateAutoScalingGroup
                  - autoscaling:CreateOrUpdateTags
                  - autoscaling:DeleteAutoScalingGroup
                  - autoscaling:DeleteTags
                  - autoscaling:DetachLoadBalancerTargetGroups
                  - autoscaling:DetachTrafficSources
                  - autoscaling:UpdateAutoScalingGroup
                Resource: !Sub arn:${AWS::Partition}:autoscaling:*:${AWS::AccountId}:autoScalingGroup:*:autoScalingGroupName/poolkeeper-*
              - Sid: CreateTagged
                Effect: Allow
                Action: [ec2:CreateLaunchTemplate, ec2:CreateSecurityGroup, eks:CreateNodegroup, eks:TagResource, kms:CreateKey]
                Resource: "*"
                Condition:
                  "Null": {aws:RequestTag/poolkeeper.io/cluster: "false"}
              - Sid: PlaceSecurityGroups
                Effect: Allow
                Action: ec2:CreateSecurityGroup
                Resource: !Sub arn:${AWS::Partition}:ec2:*:*:vpc/*
              - Sid: TagNewKeys
                Effect: Allow
                # KMS cannot limit tagging to new keys. Ours have no alias, and most others do.
                Action: kms:TagResource
                Resource: "*"
                Condition:
                  "Null": {aws:RequestTag/poolkeeper.io/cluster: "false", kms:ResourceAliases: "true"}
              - Sid: FinishNewKeys
                Effect: Allow
                # A new key's tags take up to five minutes to count.
                Action: [kms:DescribeKey, kms:EnableKeyRotation, kms:GetKeyPolicy, kms:GetKeyRotationStatus, kms:ListResourceTags]
                Resource: !Sub arn:${AWS::Partition}:kms:*:${AWS::AccountId}:key/*
              - Sid: ChangeTagged
                Effect: Allow
                Action:
                  - ec2:AuthorizeSecurityGroupEgress
                  - ec2:AuthorizeSecurityGroupIngress
                  - ec2:CreateLaunchTemplateVersion
                  - ec2:CreateTags
                  - ec2:DeleteLaunchTemplate
                  - ec2:DeleteSecurityGroup
                  - ec2:DeleteTags
                  - ec2:RevokeSecurityGroupEgress
                  - ec2:RevokeSecurityGroupIngress
                  - ec2:UpdateSecurityGroupRuleDescriptions*
                  - kms:PutKeyPolicy
                  - kms:ScheduleKeyDeletion
                  - kms:UntagResource
                Resource: "*"
                Condition:
                  "Null": {aws:ResourceTag/poolkeeper.io/cluster: "false"}
              - Sid: LaunchTaggedInstances
                Effect: Allow
                Action: ec2:RunInstances
                Resource: !Sub arn:${AWS::Partition}:ec2:*:${AWS::AccountId}:instance/*
                Condition:
                  "Null": {aws:RequestTag/poolkeeper.io/pool: "false"}
              - Sid: LaunchWithWhatAPoolNames
                Effect: Allow
                Action: ec2:RunInstances
                NotResource: !Sub arn:${AWS::Partition}:ec2:*:*:instance/*
              - Sid: TagAtLaunch
                Effect: Allow
                Action: ec2:CreateTags
                Resource: "*"
                Condition:
                  StringEquals: {ec2:CreateAction: [CreateLaunchTemplate, CreateSecurityGroup, RunInstances]}
              - Sid: PassNodeRoles
                Effect: Allow
                Action: iam:PassRole
                Resource: !If
                  - HasNodeRoles
                  - !Split [",", !Sub "arn:${AWS::Partition}:iam::${AWS::AccountId}:role${RolePath}poolkeeper-*,${AllowedNodeRoles}"]
                  - !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:role${RolePath}poolkeeper-*
                Condition:
                  StringEquals:
                    iam:PassedToService: [ec2.amazonaws.com, ec2.amazonaws.com.cn, eks.amazonaws.com, eks-nodegroup.amazonaws.com]
              - Sid: ManagedGroups
                Effect: Allow
                Action: [eks:DeleteNodegroup, eks:TagResource, eks:UntagResource, eks:UpdateNodegroupConfig]
                Resource: !Sub arn:${AWS::Partition}:eks:*:${AWS::AccountId}:nodegroup/*/poolkeeper-*
              - Sid: AccessEntries
                Effect: Allow
                Action: [eks:CreateAccessEntry, eks:DeleteAccessEntry]
                Resource: "*"
                Condition:
                  StringLike:
                    eks:principalArn: !Split [",", !Sub "arn:${AWS::Partition}:iam::${AWS::AccountId}:role${RolePath}poolkeeper-*,${AllowedNodeRoles}"]
                  ForAllValues:StringLike:
                    eks:kubernetesGroups: [poolkeeper, poolkeeper-readers, poolkeeper-documents, system:nodes, system:bootstrappers, eks:kube-proxy-windows]
                  # Only the names that EKS gives by default, because a chosen one could be an administrator's.
                  StringLikeIfExists:
                    eks:username: ["", "system:node:*", !Sub "arn:${AWS::Partition}:sts::*:assumed-role/poolkeeper-*"]
              - Sid: OurAccessEntries
                Effect: Allow
                Action: [eks:DeleteAccessEntry, eks:TagResource, eks:UntagResource]
                Resource: !Sub arn:${AWS::Partition}:eks:*:${AWS::AccountId}:access-entry/*/role/${AWS::AccountId}/*poolkeeper-*
              - Sid: GrantWithinTheBoundary
                Effect: Allow
                Action: [iam:CreateRole, iam:PutRolePermissionsBoundary, iam:PutRolePolicy]
                Resource: !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:role${RolePath}poolkeeper-*
                Condition:
                  StringLike:
                    iam:PermissionsBoundary: !If
                      - HasBoundary
                      - !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:policy/${PermissionsBoundary}
                      - !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:policy/poolkeeper-nodes/*
              - Sid: AttachListedPolicies
                Effect: Allow
                Action: iam:AttachRolePolicy
                Resource: !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:role${RolePath}poolkeeper-*
                Condition:
                  StringLike:
                    iam:PermissionsBoundary: !If
                      - HasBoundary
                      - !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:policy/${PermissionsBoundary}
                      - !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:policy/poolkeeper-nodes/*
                    iam:PolicyARN: !Split
                      - ","
                      - !Sub "arn:${AWS::Partition}:iam::aws:policy/AmazonEKSWorkerNodePolicy,\
                        arn:${AWS::Partition}:iam::aws:policy/AmazonEC2ContainerRegistryPullOnly,\
                        arn:${AWS::Partition}:iam::aws:policy/AmazonEKS_CNI_Policy,${AllowedNodePolicies}"
              - Sid: Roles
                Effect: Allow
                Action:
                  - iam:AddRoleToInstanceProfile
                  - iam:CreateInstanceProfile
                  - iam:DeleteInstanceProfile
                  - iam:DeleteRole
                  - iam:DeleteRolePolicy
                  - iam:DetachRolePolicy
                  - iam:RemoveRoleFromInstanceProfile
                  - iam:TagRole
                  - iam:UntagRole
                  - iam:UpdateAssumeRolePolicy
                Resource:
                  - !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:role${RolePath}poolkeeper-*
                  - !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:instance-profile${RolePath}poolkeeper-*
              - Sid: RolesNeverMade
                Effect: Allow
                # CloudFormation also deletes a role whose creation failed, and a role that is missing has no path.
                Action: [iam:DeleteInstanceProfile, iam:DeleteRole, iam:DeleteRolePolicy, iam:DetachRolePolicy, iam:RemoveRoleFromInstanceProfile]
                Resource:
                  - !Sub arn:${AWS::Partition}:iam::*:role/poolkeeper-cluster-*
                  - !Sub arn:${AWS::Partition}:iam::*:role/poolkeeper-documents-*
                  - !Sub arn:${AWS::Partition}:iam::*:role/poolkeeper-workload-*
                  - !Sub arn:${AWS::Partition}:iam::*:instance-profile/poolkeeper-cluster-*
              - Sid: ServiceLinkedRoles
                Effect: Allow
                Action: iam:CreateServiceLinkedRole
                Resource: !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:role/aws-service-role/*
                Condition:
                  StringEquals:
                    iam:AWSServiceName: [autoscaling.amazonaws.com, eks.amazonaws.com, eks-nodegroup.amazonaws.com, spot.amazonaws.com]
              - Sid: Buckets
                Effect: Allow
                Action:
                  - s3:CreateBucket
                  - s3:DeleteBucket
                  - s3:DeleteBucketPolicy
                  - s3:Get*Configuration
                  - s3:GetBucket*
                  - s3:ListBucket
                  - s3:ListTagsForResource
                  - s3:PutBucketPolicy
                  - s3:PutBucketPublicAccessBlock
                  - s3:PutBucketTagging
                  - s3:PutLifecycleConfiguration
                  - s3:TagResource
                  - s3:UntagResource
                Resource: !Sub arn:${AWS::Partition}:s3:::poolkeeper-cluster-*

  StackRoleClustersPolicy:
    Type: AWS::IAM::ManagedPolicy
    Condition: ManagesClusters
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: CreateClusters
            Effect: Allow
            Action: eks:CreateCluster
            Resource: "*"
            Condition:
              Bool: {eks:bootstrapClusterCreatorAdminPermissions: "false"}
              "Null": {aws:RequestTag/poolkeeper.io/cluster: "false"}
          - Sid: MakeClusterRoles
            Effect: Allow
            Action: [iam:AttachRolePolicy, iam:CreateRole, iam:PutRolePermissionsBoundary, iam:PutRolePolicy]
            Resource: !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:role${RolePath}poolkeeper-cluster-*
            Condition:
              StringLike:
                iam:PermissionsBoundary: !If
                  - HasBoundary
                  - !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:policy/${PermissionsBoundary}
                  - - !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:policy/poolkeeper-control-planes/*
                    # Earlier releases gave this one. A role has it until its update, and again after a rollback.
                    - !Sub arn:${AWS::Partition}:iam::aws:policy/AmazonEKSClusterPolicy
              StringEqualsIfExists:
                iam:PolicyARN:
                  - !Sub arn:${AWS::Partition}:iam::aws:policy/AmazonEKSClusterPolicy
                  - !Sub arn:${AWS::Partition}:iam::aws:policy/AmazonEKSVPCResourceController
          - Sid: EncryptSecrets
            Effect: Allow
            Action: kms:CreateGrant
            Resource: "*"
            Condition:
              "Null": {aws:ResourceTag/poolkeeper.io/secrets: "false"}
          - Sid: WatchClusters
            Effect: Allow
            Action: eks:DescribeCluster
            Resource: "*"
          - Sid: CreateNetworks
            Effect: Allow
            Action:
              - ec2:AllocateAddress
              - ec2:CreateInternetGateway
              - ec2:CreateNatGateway
              - ec2:CreateRouteTable
              - ec2:CreateSubnet
              - ec2:CreateVpc
            Resource: "*"
            Condition:
              "Null": {aws:RequestTag/poolkeeper.io/cluster: "false"}
          - Sid: TagNewNetworks
            Effect: Allow
            Action: ec2:CreateTags
            Resource: "*"
            Condition:
              StringLike: {ec2:CreateAction: [AllocateAddress, Create*]}
          - Sid: ChangeOurClusters
            Effect: Allow
            Action:
              - ec2:AssociateRouteTable
              - ec2:AttachInternetGateway
              - ec2:CreateNatGateway
              - ec2:CreateRoute
              - ec2:CreateRouteTable
              - ec2:CreateSubnet
              - ec2:DeleteInternetGateway
              - ec2:DeleteNatGateway
              - ec2:DeleteRoute
              - ec2:DeleteRouteTable
              - ec2:DeleteSubnet
              - ec2:DeleteVpc
              - ec2:DetachInternetGateway
              - ec2:DisassociateAddress
              - ec2:DisassociateRouteTable
              - ec2:ModifySubnetAttribute
              - ec2:ModifyVpcAttribute
              - ec2:ReleaseAddress
              - ec2:ReplaceRoute
              - ec2:ReplaceRouteTableAssociation
              - eks:DeleteCluster
              - eks:TagResource
              - eks:UntagResource
              - eks:UpdateClusterConfig
            Resource: "*"
            Condition:
              "Null": {aws:ResourceTag/poolkeeper.io/cluster: "false"}
          - !If
            - Decommissions
            - Sid: RemoveEksctlIdentities
              Effect: Allow
              Action:
                - eks:DeleteAccessEntry
                - iam:DeleteInstanceProfile
                - iam:DeleteRole
                - iam:DeleteRolePolicy
                - iam:DetachRolePolicy
                - iam:RemoveRoleFromInstanceProfile
              Resource:
                - !Sub arn:${AWS::Partition}:eks:*:${AWS::AccountId}:access-entry/*/role/${AWS::AccountId}/eksctl-*
                - !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:role/eksctl-*
                - !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:role/EKS-*
                - !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:instance-profile/eksctl-*
                - !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:instance-profile/EKS-*
            - !Ref AWS::NoValue
          - !If
            - Decommissions
            - Sid: RemoveEksctlGroups
              Effect: Allow
              Action:
                - autoscaling:DeleteAutoScalingGroup
                - autoscaling:DeleteLaunchConfiguration
                - autoscaling:UpdateAutoScalingGroup
              Resource:
                - !Sub arn:${AWS::Partition}:autoscaling:*:${AWS::AccountId}:*Name/eksctl-*
                - !Sub arn:${AWS::Partition}:autoscaling:*:${AWS::AccountId}:*Name/EKS-*
            - !Ref AWS::NoValue
          - !If
            - Decommissions
            - Sid: RemoveEksctlNetworks
              Effect: Allow
              Action: [ec2:DeleteInternetGateway, ec2:DeleteRoute, ec2:DeleteRouteTable, ec2:DeleteSubnet, ec2:DeleteVpc,
                ec2:DetachInternetGateway, ec2:DisassociateRouteTable]
              Resource: "*"
              Condition:
                "Null": {aws:ResourceTag/eksctl.cluster.k8s.io/v1alpha1/cluster-name: "false"}
                StringLike: {"aws:ResourceTag/aws:cloudformation:stack-name": EKS-*-VPC}
            - !Ref AWS::NoValue
          - !If
            - Decommissions
            - Sid: RemoveWhatEksctlLeftUntagged
              Effect: Allow
              Action:
                - ec2:DeleteLaunchTemplate
                - ec2:DeleteSecurityGroup
                - ec2:RevokeSecurityGroupEgress
                - ec2:RevokeSecurityGroupIngress
                - eks:DeleteNodegroup
              Resource: "*"
            - !Ref AWS::NoValue

  StackRoleWorkloadsPolicy:
    Type: AWS::IAM::ManagedPolicy
    Condition: MakesWorkloadRoles
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: GrantWithinTheWorkloadBoundary
            Effect: !If [HasWorkloadBoundary, Allow, Deny]
            Action: [iam:AttachRolePolicy, iam:CreateRole, iam:PutRolePermissionsBoundary, iam:PutRolePolicy]
            Resource: !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:role${RolePath}poolkeeper-workload-*
            Condition:
              StringEquals:
                iam:PermissionsBoundary: !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:policy/${WorkloadBoundary}
          - Sid: PassWorkloadRoles
            Effect: Allow
            Action: iam:PassRole
            Resource: !If
              - HasWorkloadRoles
              - !Split [",", !Sub "arn:${AWS::Partition}:iam::${AWS::AccountId}:role${RolePath}poolkeeper-workload-*,${AllowedWorkloadRoles}"]
              - !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:role${RolePath}poolkeeper-workload-*
            Condition:
              StringEquals: {iam:PassedToService: pods.eks.amazonaws.com}
          - Sid: CreateIdentities
            Effect: Allow
            Action: [eks:CreatePodIdentityAssociation, iam:CreateOpenIDConnectProvider, iam:TagOpenIDConnectProvider]
            Resource:
              - !Sub arn:${AWS::Partition}:eks:*:${AWS::AccountId}:cluster/*
              - !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:oidc-provider/oidc*eks.*
            Condition:
              "Null": {aws:RequestTag/poolkeeper.io/cluster: "false"}
          - Sid: ChangeIdentities
            Effect: Allow
            Action:
              - eks:DeletePodIdentityAssociation
              - eks:UntagResource
              - eks:UpdatePodIdentityAssociation
              - iam:DeleteOpenIDConnectProvider
              - iam:UntagOpenIDConnectProvider
            Resource:
              - !Sub arn:${AWS::Partition}:eks:*:${AWS::AccountId}:podidentityassociation/*
              - !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:oidc-provider/oidc*eks.*
            Condition:
              "Null": {aws:ResourceTag/poolkeeper.io/cluster: "false"}
          - Sid: ReadIdentities
            Effect: Allow
            Action: [eks:DescribePodIdentityAssociation, iam:GetOpenIDConnectProvider, iam:ListOpenIDConnectProviderTags]
            Resource: "*"

  # What could not be delivered, or failed every retry

  UndeliveredEvents:
    Type: AWS::SQS::Queue
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      MessageRetentionPeriod: 1209600
      SqsManagedSseEnabled: !If [HasKey, !Ref AWS::NoValue, true]
      KmsMasterKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]

  FailedInvocations:
    Type: AWS::SQS::Queue
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      MessageRetentionPeriod: 1209600
      SqsManagedSseEnabled: !If [HasKey, !Ref AWS::NoValue, true]
      KmsMasterKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]

  UndeliveredEventsPolicy:
    Type: AWS::SQS::QueuePolicy
    Properties:
      Queues: [!Ref UndeliveredEvents]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: events.amazonaws.com}
            Action: sqs:SendMessage
            Resource: !GetAtt UndeliveredEvents.Arn
            Condition:
              ArnLike:
                aws:SourceArn: !Sub arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:rule/*

  # Telling people

  Notifications:
    Type: AWS::SNS::Topic
    Properties:
      # Alarms cannot publish to a topic under AWS's managed key, so it is the customer's key or none.
      KmsMasterKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]

  NotificationsByEmail:
    Type: AWS::SNS::Subscription
    Condition: HasEmail
    Properties: {TopicArn: !Ref Notifications, Protocol: email, Endpoint: !Ref NotificationEmail}

  UndeliveredEventsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: EventBridge could not hand events to Poolkeeper. The runbook says how to replay them.
      AlarmActions: [!Ref Notifications]
      Namespace: AWS/SQS
      MetricName: ApproximateNumberOfMessagesVisible
      Dimensions: [{Name: QueueName, Value: !GetAtt UndeliveredEvents.QueueName}]
      Statistic: Maximum
      Period: 60
      EvaluationPeriods: 1
      Threshold: 0
      ComparisonOperator: GreaterThanThreshold
      TreatMissingData: notBreaching

  FailedInvocationsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Poolkeeper failed on events after every retry. The runbook says how to replay them.
      AlarmActions: [!Ref Notifications]
      Namespace: AWS/SQS
      MetricName: ApproximateNumberOfMessagesVisible
      Dimensions: [{Name: QueueName, Value: !GetAtt FailedInvocations.QueueName}]
      Statistic: Maximum
      Period: 60
      EvaluationPeriods: 1
      Threshold: 0
      ComparisonOperator: GreaterThanThreshold
      TreatMissingData: notBreaching

  ApiErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Poolkeeper's API keeps answering with 5xx. The functions' log has the cause.
      AlarmActions: [!Ref Notifications]
      Namespace: AWS/ApiGateway
      MetricName: 5XXError
      Dimensions: [{Name: ApiName, Value: !Ref AWS::StackName}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 2
      Threshold: 0
      ComparisonOperator: GreaterThanThreshold
      TreatMissingData: notBreaching

  SweeperSilentAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Poolkeeper's sweeper has not run for an hour, so work that a crash left is not finished.
      AlarmActions: [!Ref Notifications]
      Namespace: AWS/Lambda
      MetricName: Invocations
      Dimensions: [{Name: FunctionName, Value: !Ref SweepFunction}]
      Statistic: Sum
      Period: 3600
      EvaluationPeriods: 1
      Threshold: 1
      ComparisonOperator: LessThanThreshold
      TreatMissingData: breaching

  EventsLateAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Poolkeeper's status events and notifications are over five minutes late.
      AlarmActions: [!Ref Notifications]
      Namespace: AWS/Lambda
      MetricName: IteratorAge
      Dimensions: [{Name: FunctionName, Value: !Ref OnTableChangeFunction}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      Threshold: 300000
      ComparisonOperator: GreaterThanThreshold
      TreatMissingData: notBreaching

  NotificationsLostAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Poolkeeper's topic refused a notification. Check the key's policy.
      AlarmActions: [!Ref Notifications]
      Namespace: Poolkeeper
      MetricName: NotificationsLost
      Dimensions: [{Name: Deployment, Value: !Ref AWS::StackName}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      Threshold: 0
      ComparisonOperator: GreaterThanThreshold
      TreatMissingData: notBreaching

  Dashboard:
    Type: AWS::CloudWatch::Dashboard
    Properties:
      # Dashboards' names are shared by all regions.
      DashboardName: !Sub ${AWS::StackName}-${AWS::Region}
      DashboardBody: !Sub |
        {"widgets": [
          {"type": "alarm", "width": 24, "height": 3, "properties": {"title": "Alarms", "alarms": [
            "${UndeliveredEventsAlarm.Arn}", "${FailedInvocationsAlarm.Arn}", "${ApiErrorsAlarm.Arn}",
            "${SweeperSilentAlarm.Arn}", "${EventsLateAlarm.Arn}", "${NotificationsLostAlarm.Arn}"]}},
          {"type": "metric", "width": 8, "properties": {"title": "Operations", "region": "${AWS::Region}", "stat": "Sum", "metrics": [
            ["Poolkeeper", "OperationsSucceeded", "Deployment", "${AWS::StackName}"],
            ["Poolkeeper", "OperationsFailed", "Deployment", "${AWS::StackName}"],
            ["Poolkeeper", "OperationsPaused", "Deployment", "${AWS::StackName}"],
            ["Poolkeeper", "OperationsCancelled", "Deployment", "${AWS::StackName}"]]}},
          {"type": "metric", "width": 8, "properties": {"title": "Longest operation", "region": "${AWS::Region}", "stat": "Maximum", "metrics": [
            ["Poolkeeper", "OperationSeconds", "Deployment", "${AWS::StackName}"]]}},
          {"type": "metric", "width": 8, "properties": {"title": "API requests", "region": "${AWS::Region}", "stat": "Sum", "metrics": [
            ["AWS/ApiGateway", "Count", "ApiName", "${AWS::StackName}"],
            ["AWS/ApiGateway", "4XXError", "ApiName", "${AWS::StackName}"],
            ["AWS/ApiGateway", "5XXError", "ApiName", "${AWS::StackName}"]]}},
          {"type": "metric", "width": 24, "properties": {"title": "Pools that need attention", "region": "${AWS::Region}", "stat": "Maximum", "period": 900, "metrics": [
            ["Poolkeeper", "PoolsBehind", "Deployment", "${AWS::StackName}"],
            ["Poolkeeper", "PoolsRecalled", "Deployment", "${AWS::StackName}"],
            ["Poolkeeper", "PoolsUnknown", "Deployment", "${AWS::StackName}"],
            ["Poolkeeper", "PoolsDegraded", "Deployment", "${AWS::StackName}"]]}},
          {"type": "log", "width": 24, "properties": {"title": "Warnings and errors", "region": "${AWS::Region}",
            "query": "SOURCE '${FunctionLogs}' | filter level in ['WARNING', 'ERROR'] | fields @timestamp, cluster, operation_id, message | sort @timestamp desc | limit 50"}}
        ]}

Outputs:
  ExternalId:
    Description: For the ExternalId parameter of templates/target-account.yaml, where it is also the default
    Value: !If [HasExternalId, !Ref ExternalId, !Sub "${AWS::AccountId}:${AWS::Region}:${AWS::StackName}"]
  NotificationTopicArn:
    Value: !Ref Notifications
  DashboardName:
    Value: !Ref Dashboard
  ApiUrl:
    Value: !Sub https://${Api}.execute-api.${AWS::Region}.${AWS::URLSuffix}/api
  EventBusName:
    Value: !Ref Bus
  TableName:
    Value: !If [MakesTable, !Ref Table, !Select [1, !Split ["/", !Sub "${ExistingTableStreamArn}/"]]]
  CreateNodePoolStateMachineArn:
    Value: !Ref CreateNodePoolMachine
  UpdateNodePoolStateMachineArn:
    Value: !Ref UpdateNodePoolMachine
  DeleteNodePoolStateMachineArn:
    Value: !Ref DeleteNodePoolMachine
  CampaignStateMachineArn:
    Value: !Ref CampaignMachine
  ApplyClusterStateMachineArn:
    Value: !Ref ApplyClusterMachine
  UndeliveredEventsQueueUrl:
    Value: !Ref UndeliveredEvents
  FailedInvocationsQueueUrl:
    Value: !Ref FailedInvocations
