"""What a request, a pool, a reply or a record may hold. `python -m scripts.limits` writes them into the manual."""

BODY_BYTES = 1024 * 1024
BODY_DEPTH = 64  # the CRDs among manifests nest deeply
BODY_VALUES = 200_000  # It holds for a file too, where its keys count as well.
FILE_BYTES = 4 * BODY_BYTES  # This leaves room for comments and UTF-16.
POOLS_PER_BATCH = 30
POOLS_PER_DOCUMENT = 100
CAMPAIGN_TARGETS = 3000
CAMPAIGN_STAGES = 20
CAMPAIGN_CONCURRENCY = 50
MAINTENANCE_WINDOWS = 10
OWN_TAGS = 5  # On every instance.
OWN_TAGS_FOR_AUTOSCALER = 3  # Further ones on the group, beside one for each label and taint.
NODES_PER_POOL = 5000
LABELS = 100
TAINTS = 50
INSTANCE_TYPES = 40
SUBNETS = 20
SECURITY_GROUPS = 15
COMMANDS = 50
VOLUMES = 20
TARGET_GROUPS = 50
INGRESS_RULES = 50
NODE_POLICIES = 7  # IAM attaches ten to a role, and nodes need three
FILES = 20
FILES_PER_REQUEST = 200
READ_BACK_BYTES = 8 * 1024  # of a pool's plain files
SPEC_BYTES = 64 * 1024  # an operation's item holds several
KARPENTER_LABELS = 50
ALARMS = 50
NAMED_ITEMS = 500
NAMED_BYTES = 48 * 1024  # Of the pods that an operation forces, and of the nodes that it skips.
PAGE = 100
SECONDS = 7 * 24 * 3600
VIOLATIONS = 200
DRIFT_PER_POOL = 50  # That are listed. A repair mends them all.

# API Gateway hangs up at 29 s. Predictions end after the first of these, and every call to Kubernetes after the second.
FORECAST_SECONDS = 15
KUBERNETES_SECONDS = 20

# What we send or store, in bytes as `sizes.wire_bytes` counts them.
PAGE_BYTES = 2 * 2**20  # A page always has one entry, which may be larger.
PLAN_BYTES = 2 * 2**20
PROBLEM_BYTES = 200_000
LOG_ENTRY_BYTES = 32 * 1024  # One event in an operation's log. Ninety are written in one transaction.

# Collections of node logs.
LOG_NODES = 500
LOG_NODES_PER_PAGE = 20  # console output is up to 64 KiB a node, and a reply 6 MB
LOG_ARCHIVE_BYTES = 256 * 2**20
LOG_KEPT_SECONDS = 24 * 3600
# A session in another account, and so anything that it signs, may have only five minutes left.
LOG_DELIVERY_SECONDS = 60
LOG_RUN_SECONDS = 240
LOG_LINK_SECONDS = LOG_DELIVERY_SECONDS + LOG_RUN_SECONDS

# AWS's own.
MANAGED_NODES = 450
MANAGED_INSTANCE_TYPES = 20
MANAGED_LABELS = 50
GROUPS_PER_INTERFACE = 16
TAGS_PER_RESOURCE = 50
TEMPLATE_BYTES = 51_200
USER_DATA_BYTES = 16 * 1024
REPLY_BYTES = 6_000_000  # Lambda's 6 MiB, less room for the headers.
ITEM_BYTES = 400_000  # DynamoDB's 400 KiB, less room for the keys.
TRANSACTION_BYTES = 4_000_000
EVENT_BYTES = 250_000  # EventBridge's and SNS's 256 KiB, less room for the envelope.
STEP_BYTES = 24_000  # Step Functions cuts the cause of an error at 32 KiB.
