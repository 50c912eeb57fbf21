AWSTemplateFormatVersion: "2010-09-09"
Description: Asks Poolkeeper each weekday morning to roll out the newest node image that is three days old

# Deploy it in Poolkeeper's own account and region. Give the clusters the labels env=dev and env=prod first.
# A firing starts nothing if no pool is behind, or if the campaign of an earlier firing is still running.

Parameters:
  EventBusName:
    Type: String
    Description: The output EventBusName of Poolkeeper's stack

Resources:
  Schedule:
    Type: AWS::Scheduler::Schedule
    Properties:
      ScheduleExpression: cron(0 8 ? * MON-FRI *)
      ScheduleExpressionTimezone: UTC
      FlexibleTimeWindow: {Mode: "OFF"}
      Target:
        Arn: !Sub arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:event-bus/${EventBusName}
        RoleArn: !GetAtt Role.Arn
        EventBridgeParameters: {Source: patching, DetailType: Node Pool Command}
        Input: |
          {
            "action": "campaign",
            "body": {
              "image": "latest",
              "minReleaseAge": "3d",
              "reason": "Unattended patching",
              "stages": [
                {"name": "dev", "clusters": {"env": "dev"}, "concurrency": 5, "soak": "1d"},
                {"name": "prod", "clusters": {"env": "prod"}, "concurrency": 2}
              ]
            }
          }

  # Whoever can put events on the bus can change every cluster, so only Scheduler may assume this role.
  Role:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: scheduler.amazonaws.com}
            Action: sts:AssumeRole
            Condition:
              StringEquals: {aws:SourceAccount: !Ref AWS::AccountId}
      Policies:
        - PolicyName: SendCommands
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: events:PutEvents
                Resource: !Sub arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:event-bus/${EventBusName}
