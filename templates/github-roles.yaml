AWSTemplateFormatVersion: "2010-09-09"
Description: >-
  Two roles that GitHub Actions assumes through OIDC: one that can only plan, and one that applies.
  Deploy it in the account and region of Poolkeeper's own stack.

Parameters:
  Repository:
    Type: String
    Description: OWNER/NAME, exactly as it follows "repo:" in the subject of the repository's OIDC tokens
    AllowedPattern: "[A-Za-z0-9_.@-]+/[A-Za-z0-9_.@-]+"
  Environment:
    Type: String
    Description: The GitHub environment whose jobs may apply. Let only the main branch deploy to it
    Default: production
    AllowedPattern: "[A-Za-z0-9_.-]+"
  ApiId:
    Type: String
    Description: The first label of the host in Poolkeeper's ApiUrl
    AllowedPattern: "[a-z0-9]+"
  Clusters:
    Type: String
    Description: The cluster that the roles reach, or a pattern such as shop-*
    Default: "*"
    AllowedPattern: "[A-Za-z0-9_*-]+"
  AllowPrune:
    Type: String
    Description: Whether a document with prune may be applied, which deletes what it leaves out
    Default: "false"
    AllowedValues: ["true", "false"]
  CreateOidcProvider:
    Type: String
    Description: An account has at most one provider for GitHub. Say false if it has one already
    Default: "true"
    AllowedValues: ["true", "false"]

Conditions:
  MayPrune: !Equals [!Ref AllowPrune, "true"]
  MakesProvider: !Equals [!Ref CreateOidcProvider, "true"]

Resources:
  Provider:
    Type: AWS::IAM::OIDCProvider
    Condition: MakesProvider
    # Other roles of the account may have come to trust it.
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      Url: https://token.actions.githubusercontent.com
      ClientIdList: [sts.amazonaws.com]

  # Whoever can open a pull request from a branch can run any code as this role, so it has no other route.
  PlanRole:
    Type: AWS::IAM::Role
    Properties:
      Description: !Sub Plans cluster documents for the pull requests of ${Repository}
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: sts:AssumeRoleWithWebIdentity
            Principal:
              Federated: !If
                - MakesProvider
                - !Ref Provider
                - !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:oidc-provider/token.actions.githubusercontent.com
            Condition:
              StringEquals:
                token.actions.githubusercontent.com:aud: sts.amazonaws.com
                token.actions.githubusercontent.com:sub: !Sub repo:${Repository}:pull_request
      Policies:
        - PolicyName: plan
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: execute-api:Invoke
                Resource: !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${ApiId}/api/POST/v1/clusters/${Clusters}/plan

  ApplyRole:
    Type: AWS::IAM::Role
    Properties:
      Description: !Sub Applies cluster documents for the environment ${Environment} of ${Repository}
      # As long as a job on GitHub's runners can last.
      MaxSessionDuration: 21600
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: sts:AssumeRoleWithWebIdentity
            Principal:
              Federated: !If
                - MakesProvider
                - !Ref Provider
                - !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:oidc-provider/token.actions.githubusercontent.com
            Condition:
              StringEquals:
                token.actions.githubusercontent.com:aud: sts.amazonaws.com
                token.actions.githubusercontent.com:sub: !Sub repo:${Repository}:environment:${Environment}
      Policies:
        - PolicyName: apply
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: execute-api:Invoke
                Resource:
                  - !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${ApiId}/api/POST/v1/clusters/${Clusters}/plan
                  - !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${ApiId}/api/POST/v1/clusters/${Clusters}/apply
                  - !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${ApiId}/api/GET/v1/clusters/${Clusters}/operations/*
                  - !If
                    - MayPrune
                    - !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${ApiId}/api/POST/v1/clusters/${Clusters}/apply/prune
                    - !Ref AWS::NoValue

Outputs:
  PlanRoleArn:
    Description: For the repository's variable POOLKEEPER_PLAN_ROLE
    Value: !GetAtt PlanRole.Arn
  ApplyRoleArn:
    Description: For the repository's variable POOLKEEPER_APPLY_ROLE
    Value: !GetAtt ApplyRole.Arn
