"""What one request or pool may hold. docs/api.md lists these for users."""

BODY_BYTES = 1024 * 1024
BODY_DEPTH = 64  # the CRDs among manifests nest deeply
POOLS_PER_BATCH = 30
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
PAGE = 100
SECONDS = 7 * 24 * 3600
VIOLATIONS = 200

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
DRIFT_PER_POOL = 50  # That are listed. A repair mends them all.
