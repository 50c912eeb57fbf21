AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: Answers the hook status-checks, so that a new node counts only once EC2's status checks pass

# Deploy it in Poolkeeper's own account and region, for clusters that are there too: sam deploy --guided
# Then ask for the hook: poolkeeper pool update prod web --image latest --hook status-checks:node-ready

Parameters:
  EventBusName:
    Type: String
    Description: The output EventBusName of Poolkeeper's stack
  ApiId:
    Type: String
    Description: The first part of the host in its output ApiUrl

Resources:
  Function:
    Type: AWS::Serverless::Function
    Properties:
      CodeUri: .
      Handler: handler.handler
      Runtime: python3.13
      Timeout: 660
      Environment:
        Variables:
          POOLKEEPER_API_URL: !Sub https://${ApiId}.execute-api.${AWS::Region}.${AWS::URLSuffix}/api
      Policies:
        - Statement:
            - Effect: Allow
              Action: ec2:DescribeInstanceStatus
              Resource: "*"
            - Effect: Allow
              Action: execute-api:Invoke
              Resource: !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${ApiId}/api/POST/v1/clusters/*/operations/*/hooks/*
      Events:
        Hook:
          Type: EventBridgeRule
          Properties:
            EventBusName: !Ref EventBusName
            Pattern:
              source: [poolkeeper]
              detail-type: [Node Hook]
              detail: {name: [status-checks], at: [node-ready]}
