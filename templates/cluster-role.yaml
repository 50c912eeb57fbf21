# All that Poolkeeper may do in a cluster. Apply it before you register, and no cluster admin is borrowed.
#
# The objects with the label poolkeeper.io/optional let a pod's successor start before the pod stops. They are the right
# to patch pods, and the policy that confines it. Never apply that right without its policy. To leave both out:
#   kubectl apply -f templates/cluster-role.yaml -l '!poolkeeper.io/optional'
#
# `python -m scripts.cluster_role` writes this file.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: poolkeeper-successor-first
  labels: {poolkeeper.io/optional: successor-first}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups: ['']
      apiVersions: [v1]
      operations: [UPDATE]
      resources: [pods]
    - apiGroups: ['']
      apiVersions: [v1]
      operations: [CREATE]
      resources: [pods/eviction]
      resourceNames: [poolkeeper-policy-probe]
  matchConditions:
  - name: by-poolkeeper
    expression: >-
      has(request.userInfo.groups) && 'poolkeeper' in request.userInfo.groups
  variables:
  - name: isProbe
    expression: >-
      request.operation == 'CREATE'
  - {name: oldPod, expression: dyn(oldObject)}
  - name: oldLabels
    expression: >-
      variables.oldPod.metadata.?labels.orValue({})
  - name: oldAnnotations
    expression: >-
      variables.oldPod.metadata.?annotations.orValue({})
  - name: oldHash
    expression: >-
      variables.oldLabels[?'pod-template-hash'].orValue('')
  - name: oldRecord
    expression: >-
      variables.oldAnnotations[?'poolkeeper.io/detached'].orValue('')
  - name: oldOrigin
    expression: >-
      variables.oldHash != 'poolkeeper-detached' ? variables.oldHash : variables.oldRecord.matches('^[{]"hash":"[^"]+"')
      ? variables.oldRecord.split('"')[3] : ''
  - name: oldOtherOwners
    expression: >-
      variables.oldPod.metadata.?ownerReferences.orValue([]).filter(owner, owner.apiVersion != 'apps/v1'
      || owner.kind != 'Deployment' || owner.?controller.orValue(false) || owner.?blockOwnerDeletion.orValue(false))
  - {name: newPod, expression: dyn(object)}
  - name: newLabels
    expression: >-
      variables.newPod.metadata.?labels.orValue({})
  - name: newAnnotations
    expression: >-
      variables.newPod.metadata.?annotations.orValue({})
  - name: newHash
    expression: >-
      variables.newLabels[?'pod-template-hash'].orValue('')
  - name: newRecord
    expression: >-
      variables.newAnnotations[?'poolkeeper.io/detached'].orValue('')
  - name: newOrigin
    expression: >-
      variables.newHash != 'poolkeeper-detached' ? variables.newHash : variables.newRecord.matches('^[{]"hash":"[^"]+"')
      ? variables.newRecord.split('"')[3] : ''
  - name: newOtherOwners
    expression: >-
      variables.newPod.metadata.?ownerReferences.orValue([]).filter(owner, owner.apiVersion != 'apps/v1'
      || owner.kind != 'Deployment' || owner.?controller.orValue(false) || owner.?blockOwnerDeletion.orValue(false))
  validations:
  - message: Poolkeeper's policy is in force, at revision 25a9f27b
    reason: Forbidden
    expression: >-
      !variables.isProbe
  - message: Poolkeeper may not change a pod's spec
    reason: Forbidden
    expression: >-
      variables.isProbe || variables.newPod.spec == variables.oldPod.spec
  - message: Poolkeeper may not change a pod's finalizers
    reason: Forbidden
    expression: >-
      variables.isProbe || variables.newPod.metadata.?finalizers == variables.oldPod.metadata.?finalizers
  - message: Poolkeeper may not change a pod's generateName
    reason: Forbidden
    expression: >-
      variables.isProbe || variables.newPod.metadata.?generateName == variables.oldPod.metadata.?generateName
  - message: Poolkeeper may not change a label other than pod-template-hash
    reason: Forbidden
    expression: >-
      variables.isProbe || variables.newLabels.all(key, key == 'pod-template-hash' || key in variables.oldLabels
      && variables.oldLabels[key] == variables.newLabels[key]) && variables.oldLabels.all(key, key ==
      'pod-template-hash' || key in variables.newLabels)
  - message: Poolkeeper may not change an annotation other than poolkeeper.io/detached
    reason: Forbidden
    expression: >-
      variables.isProbe || variables.newAnnotations.all(key, key == 'poolkeeper.io/detached' || key in
      variables.oldAnnotations && variables.oldAnnotations[key] == variables.newAnnotations[key]) && variables.oldAnnotations.all(key,
      key == 'poolkeeper.io/detached' || key in variables.newAnnotations)
  - message: Poolkeeper may not change an owner other than a Deployment that is not the controller
    reason: Forbidden
    expression: >-
      variables.isProbe || variables.newOtherOwners == variables.oldOtherOwners
  - message: Poolkeeper may not patch a pod without keeping its pod-template-hash, in the label or in
      the record of its detachment
    reason: Forbidden
    expression: >-
      variables.isProbe || variables.oldOrigin != '' && variables.newOrigin == variables.oldOrigin
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: poolkeeper-successor-first
  labels: {poolkeeper.io/optional: successor-first}
spec:
  policyName: poolkeeper-successor-first
  validationActions: [Deny]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: poolkeeper}
rules:
- apiGroups: ['']
  resources: [nodes]
  verbs: [get, list, patch]
- apiGroups: ['']
  resources: [nodes/status]
  verbs: [patch]
- apiGroups: ['']
  resources: [pods]
  verbs: [list, delete]
- apiGroups: ['']
  resources: [pods/eviction]
  verbs: [create]
- apiGroups: ['']
  resources: [persistentvolumes]
  verbs: [list]
- apiGroups: ['']
  resources: [resourcequotas]
  verbs: [list]
- apiGroups: ['']
  resources: [services]
  verbs: [list, delete]
- apiGroups: [networking.k8s.io]
  resources: [ingresses]
  verbs: [delete]
- apiGroups: [apps]
  resources: [daemonsets]
  verbs: [list]
- apiGroups: [apps]
  resources: [deployments]
  verbs: [get]
- apiGroups: [apps]
  resources: [replicasets]
  verbs: [get]
- apiGroups: [apps]
  resources: [statefulsets]
  verbs: [get]
- apiGroups: [batch]
  resources: [jobs]
  verbs: [get]
- apiGroups: [policy]
  resources: [poddisruptionbudgets]
  verbs: [list]
- apiGroups: [storage.k8s.io]
  resources: [csinodes]
  verbs: [list]
- apiGroups: [storage.k8s.io]
  resources: [volumeattachments]
  verbs: [list]
- apiGroups: [karpenter.sh]
  resources: [nodepools]
  verbs: [get, create, patch, delete]
- apiGroups: [karpenter.sh]
  resources: [nodeclaims]
  verbs: [list, create, delete]
- apiGroups: [karpenter.k8s.aws]
  resources: [ec2nodeclasses]
  verbs: [get, create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: poolkeeper}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: poolkeeper}
subjects:
- {apiGroup: rbac.authorization.k8s.io, kind: Group, name: poolkeeper}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: poolkeeper-readers}
rules:
- apiGroups: ['']
  resources: [nodes]
  verbs: [get, list]
- apiGroups: ['']
  resources: [pods]
  verbs: [list]
- apiGroups: [karpenter.sh]
  resources: [nodepools]
  verbs: [get]
- apiGroups: [karpenter.sh]
  resources: [nodeclaims]
  verbs: [list]
- apiGroups: [karpenter.k8s.aws]
  resources: [ec2nodeclasses]
  verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: poolkeeper-readers}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: poolkeeper-readers}
subjects:
- {apiGroup: rbac.authorization.k8s.io, kind: Group, name: poolkeeper-readers}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: poolkeeper-successor-first
  labels: {poolkeeper.io/optional: successor-first}
rules:
- apiGroups: ['']
  resources: [pods]
  verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: poolkeeper-successor-first
  labels: {poolkeeper.io/optional: successor-first}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: poolkeeper-successor-first}
subjects:
- {apiGroup: rbac.authorization.k8s.io, kind: Group, name: poolkeeper}
