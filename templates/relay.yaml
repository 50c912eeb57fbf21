AWSTemplateFormatVersion: "2010-09-09"
Description: >-
  Lets Poolkeeper reach one EKS cluster's private API endpoint. Deploy it in the cluster's account and region.
  The function holds no credentials for the cluster: each request brings its own token.

Parameters:
  Name:
    Type: String
    AllowedPattern: "[A-Za-z0-9_-]{1,47}"
    Description: The function is named poolkeeper-relay-<Name>
  Endpoint:
    Type: String
    AllowedPattern: "https://[A-Za-z0-9.-]+(:[0-9]+)?"
    Description: The cluster's API endpoint, as EKS reports it. The function connects to nothing else
  SubnetIds:
    Type: List<AWS::EC2::Subnet::Id>
    Description: Subnets of the cluster's VPC, in two zones or more. They need no route to the internet
  SecurityGroupIds:
    Type: List<AWS::EC2::SecurityGroup::Id>
    Description: Groups that the endpoint admits on port 443. The cluster security group is one
  PermissionsBoundary:
    Type: String
    Default: ""
    Description: The path and name of a policy that bounds the function's role
  OwnRolePath:
    Type: String
    Default: /
    AllowedPattern: "(/[\\w+=,.@-]+)*/"
    Description: What the path of the function's role begins with
  LogRetentionDays:
    Type: Number
    Default: 90
    AllowedValues: [1, 3, 5, 7, 14, 30, 60, 90, 120, 150, 180, 365, 400, 545, 731, 1096, 1827, 2192, 2557, 2922, 3288, 3653]

Conditions:
  HasBoundary: !Not [!Equals [!Ref PermissionsBoundary, ""]]

Resources:
  Logs:
    Type: AWS::Logs::LogGroup
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      RetentionInDays: !Ref LogRetentionDays

  Role:
    Type: AWS::IAM::Role
    Properties:
      Path: !Sub ${OwnRolePath}poolkeeper/
      PermissionsBoundary: !If
        - HasBoundary
        - !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:policy/${PermissionsBoundary}
        - !Ref AWS::NoValue
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}
      Policies:
        - PolicyName: relay
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt Logs.Arn
              # Lambda joins the VPC with this role, and takes no narrower resource.
              - Effect: Allow
                Action:
                  - ec2:AssignPrivateIpAddresses
                  - ec2:CreateNetworkInterface
                  - ec2:DeleteNetworkInterface
                  - ec2:DescribeNetworkInterfaces
                  - ec2:DescribeSubnets
                  - ec2:UnassignPrivateIpAddresses
                Resource: "*"
              # The key is present only in calls that the function's own code makes.
              - Effect: Deny
                Action: ec2:*
                Resource: "*"
                Condition:
                  ArnLike: {lambda:SourceFunctionArn: !Sub "arn:${AWS::Partition}:lambda:*:*:function:*"}

  Relay:
    Type: AWS::Lambda::Function
    Properties:
      FunctionName: !Sub poolkeeper-relay-${Name}
      Runtime: python3.13
      Architectures: [arm64]
      Handler: index.handler
      MemorySize: 512
      # Within the 15 seconds that Poolkeeper waits for an answer.
      Timeout: 14
      Role: !GetAtt Role.Arn
      LoggingConfig: {LogGroup: !Ref Logs}
      VpcConfig:
        SubnetIds: !Ref SubnetIds
        SecurityGroupIds: !Ref SecurityGroupIds
      Environment:
        Variables:
          ENDPOINT: !Ref Endpoint
      Code:
        ZipFile: |
          import base64
          import gzip
          import http.client
          import json
          import os
          import re
          import ssl
          from functools import lru_cache
          from urllib.parse import unquote, urlsplit

          # Lambda returns 6 MiB at most, and base64 adds a third.
          MOST_PACKED_BYTES = 4_500_000
          MOST_PLAIN_BYTES = 64_000_000
          FIELDS = {
              "method": r"GET|POST|PUT|PATCH|DELETE",
              "path": r"(/version|/apis?(/[\w.:~%-]+)*)(\?[\w.:~%&=+,-]*)?",
              "contentType": r"application/[\w.+-]+",
              "token": r"[\w.=-]*",
              "certificateAuthority": r"[\w+/=]+",
          }
          # With these, the API server would pass the request on to a node, a pod or a service.
          ONWARD = re.compile(r"/api/v1/(nodes|namespaces/[^/]+/(pods|services))/[^/]+/(?!(eviction|status)$)")


          def objection(event):
              if not isinstance(event, dict):
                  return "the request must be an object"
              if str(event.get("endpoint")).lower() != os.environ["ENDPOINT"].lower():
                  return f"it serves only {os.environ['ENDPOINT']}"
              for name, pattern in FIELDS.items():
                  if not isinstance(event.get(name), str) or not re.fullmatch(pattern, event[name], re.ASCII):
                      return f"the request's {name} is missing or not allowed"
              if not isinstance(event.get("body"), str | None):
                  return "the request's body must be text"
              path = unquote(event["path"].partition("?")[0])
              if "%" in path or {"", ".", ".."} & set(path.split("/")[1:]) or ONWARD.match(path):
                  return "the request's path does not end at the API server"
              return None


          @lru_cache(maxsize=1)
          def connection_for(certificate_authority):
              """The authority comes with the request, because EKS can rotate it. The host never does."""
              tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
              tls.load_verify_locations(cadata=base64.b64decode(certificate_authority).decode())
              url = urlsplit(os.environ["ENDPOINT"])
              # http.client follows no redirect and uses no proxy.
              return http.client.HTTPSConnection(url.hostname, url.port, timeout=3, context=tls)


          def exchange(connection, event):
              headers = {"Content-Type": event["contentType"], "Accept-Encoding": "gzip"}
              if event["token"]:
                  headers["Authorization"] = f"Bearer {event['token']}"
              try:
                  if connection.sock is None:
                      connection.connect()
                      connection.sock.settimeout(10)
                  connection.request(event["method"], event["path"], (event.get("body") or "").encode(), headers)
                  response = connection.getresponse()
                  data = response.read(MOST_PLAIN_BYTES)
              except BaseException:
                  connection.close()
                  raise
              if len(data) == MOST_PLAIN_BYTES or response.length:
                  connection.close()
                  if len(data) < MOST_PLAIN_BYTES:
                      raise ConnectionError("the answer was cut short")
              elif response.getheader("Content-Encoding") != "gzip":
                  data = gzip.compress(data, compresslevel=1)
              if len(data) > MOST_PACKED_BYTES:
                  return {"error": "TooLarge", "message": "the answer does not fit; ask for fewer items"}
              return {"status": response.status, "gzip": base64.b64encode(data).decode()}


          def handler(event, _context):
              if reason := objection(event):
                  print(json.dumps({"refused": reason}))
                  return {"error": "Refused", "message": reason}
              try:
                  connection = connection_for(event["certificateAuthority"])
                  reused = connection.sock is not None
                  try:
                      reply = exchange(connection, event)
                  except (ConnectionError, ssl.SSLError):
                      if not reused:
                          raise
                      reply = exchange(connection, event)  # it went stale while the function was frozen
              except (OSError, ValueError, http.client.HTTPException) as error:
                  cause = error if isinstance(error, OSError) else type(error).__name__
                  reply = {"error": "Unreachable", "message": f"{os.environ['ENDPOINT']} does not answer: {cause}"}
              # Never the token, the query or a body.
              outcome = reply.get("status") or reply["message"]
              print(json.dumps({"method": event["method"], "path": event["path"].partition("?")[0], "outcome": outcome}))
              return reply

  # Lambda takes a function's network interface back after 14 idle days, and needs minutes to make another.
  # The function refuses the schedule's event, which counts as use all the same.
  KeepActive:
    Type: AWS::Events::Rule
    Properties:
      Description: Keeps Poolkeeper's relay from becoming inactive
      ScheduleExpression: rate(1 day)
      Targets:
        - {Id: relay, Arn: !GetAtt Relay.Arn}

  KeepActivePermission:
    Type: AWS::Lambda::Permission
    Properties:
      FunctionName: !Ref Relay
      Action: lambda:InvokeFunction
      Principal: events.amazonaws.com
      SourceArn: !GetAtt KeepActive.Arn

Outputs:
  RelayFunctionArn:
    Description: What to register as the cluster's relayFunctionArn
    Value: !GetAtt Relay.Arn
