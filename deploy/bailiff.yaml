# The default rendering of deploy/chart. Do not edit: run `cargo xtask generate`.
---
apiVersion: v1
kind: Namespace
metadata:
  name: bailiff-system
  labels:
    # The agent mounts host paths, which only this level admits.
    pod-security.kubernetes.io/enforce: privileged
    pod-security.kubernetes.io/audit: privileged
    pod-security.kubernetes.io/warn: privileged
    istio-injection: disabled
---
# GKE admits critical priority classes only where a quota names them.
apiVersion: v1
kind: ResourceQuota
metadata: {name: bailiff-critical-pods, namespace: bailiff-system}
spec:
  hard: {pods: 1G}
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [system-node-critical, system-cluster-critical]}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: bailiff-rescheduler, namespace: bailiff-system}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: bailiff, app.kubernetes.io/component: rescheduler}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: bailiff-agent, namespace: bailiff-system}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: bailiff-rescheduler, namespace: bailiff-system}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: bailiff-agent, namespace: bailiff-system}
data:
  config.yaml: |2
    # observe: only report. protect: evict, and never past a disruption budget. enforce: pass budgets too.
    mode: protect
    protect:
      namespaces: [kube-system]
    rules:
      # Evicts a pod that keeps growing, shortly before the kubelet or the kernel would have to act.
      - name: memory
        signal: memory.headroom
        below: {percent: 2, min: 32Mi, max: 2Gi}
        within: 1s
        backOff: 0s
        rateLimit: {evictions: 100, within: 1m}
        backends: [eviction, delete, cri]
      # The same, where cache that the kernel could drop makes the kubelet act sooner.
      - name: kubelet-memory
        signal: kubeletMemory.headroom
        below: {percent: 1, min: 32Mi, max: 1Gi}
        backOff: 0s
        rateLimit: {evictions: 100, within: 1m}
        backends: [eviction, delete, cri]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: bailiff-rescheduler, namespace: bailiff-system}
data:
  config.yaml: |2
    budget:
      maxUnavailable: 10%
      delay: 10m
    strategies: []
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  name: nodedrains.bailiff.dev
spec:
  group: bailiff.dev
  names:
    categories:
    - bailiff
    kind: NodeDrain
    plural: nodedrains
    singular: nodedrain
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.nodeName
      name: Node
      type: string
    - jsonPath: .spec.urgency
      name: Urgency
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.pods.remaining
      name: Remaining
      type: integer
    - jsonPath: .status.blockers[0].reason
      name: Blocker
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.deadline
      name: Deadline
      priority: 1
      type: string
    - jsonPath: .spec.reason
      name: Reason
      priority: 1
      type: string
    - jsonPath: .status.message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          Empties a node. The node stays cordoned while this object exists; deleting it
          cancels the drain.
        properties:
          spec:
            description: What to drain, and how.
            properties:
              allow:
                default:
                  unmanaged: false
                description: What may be lost. A pod outside it blocks the drain.
                properties:
                  emptyDir:
                    description: >-
                      Names of emptyDir volumes whose data may be lost. A star stands for any run of
                      characters.
                    items:
                      maxLength: 63
                      minLength: 1
                      type: string
                    maxItems: 64
                    type: array
                  pinned:
                    description: >-
                      The downtime of pods that can run only on this node. Without it, the
                      rescheduler does not start such a drain.
                    type: boolean
                  safeToEvict:
                    description: >-
                      Also what a pod is marked as safe to lose, for cluster-autoscaler or
                      descheduler.
                    type: boolean
                  unmanaged:
                    default: false
                    description: Evict pods that no controller will recreate.
                    type: boolean
                type: object
              backends:
                default:
                - eviction
                description: >-
                  The ways to remove a pod, tried in turn. Only eviction honours disruption
                  budgets.
                items:
                  enum:
                  - eviction
                  - delete
                  - cri
                  maxLength: 8
                  type: string
                maxItems: 3
                type: array
                x-kubernetes-validations:
                - message: >-
                    list each back-end once, in the order eviction, delete, cri; cri alone cannot
                    empty a node
                  rule: >-
                    self in [['eviction'], ['delete'], ['eviction', 'delete'], ['eviction', 'cri'],
                    ['delete', 'cri'], ['eviction', 'delete', 'cri']]
              cordonOnly:
                description: >-
                  Cordon the node and evict nothing. The drain stays Pending, and starts when
                  this is unset.
                type: boolean
              deadline:
                description: "When the node must be empty. Default: no limit."
                format: date-time
                nullable: true
                pattern: >-
                  ^[0-8]\d{3}-\d\d-\d\d[Tt]\d\d:\d\d:\d\d(\.\d{1,9})?([Zz]|[+-]([01]\d|2[0-3]):[0-5]\d)$
                type: string
              maxGrace:
                description: Caps each pod's own grace period, such as 2m.
                maxLength: 32
                nullable: true
                pattern: ^(\d{1,9}(ms|s|m|h|d))+$
                type: string
              nodeName:
                description: The node to empty. It cannot be changed.
                maxLength: 253
                pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                type: string
                x-kubernetes-validations:
                - message: nodeName cannot be changed; create another NodeDrain
                  rule: self == oldSelf
              onDeadline:
                default: Fail
                description: >-
                  Fail gives up at the deadline. Escalate bypasses budgets and cuts grace so that
                  all processes are gone by then.
                enum:
                - Fail
                - Escalate
                type: string
              podSelector:
                description: "The pods to evict. Default: all. Anything narrower is a partial drain."
                properties:
                  matchExpressions:
                    items:
                      properties:
                        key:
                          maxLength: 317
                          minLength: 1
                          type: string
                        operator:
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          maxLength: 12
                          type: string
                        values:
                          items:
                            maxLength: 63
                            type: string
                          maxItems: 256
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                      x-kubernetes-validations:
                      - message: In and NotIn need values; Exists and DoesNotExist take none
                        rule: >-
                          (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) >
                          0)
                    maxItems: 64
                    type: array
                  matchLabels:
                    additionalProperties:
                      maxLength: 63
                      type: string
                    maxProperties: 64
                    type: object
                type: object
              reason:
                description: Why, for people; it appears in events.
                maxLength: 1024
                nullable: true
                type: string
              skipOverdueAfter:
                description: >-
                  Stop waiting for a pod whose deletionTimestamp is older than this. Skipping one
                  makes the drain partial.
                maxLength: 32
                nullable: true
                pattern: ^(\d{1,9}(ms|s|m|h|d))+$
                type: string
              surge:
                description: >-
                  Start a single-replica Deployment's replacement first, and evict once it is
                  Ready. The rescheduler does that.
                type: boolean
              timeout:
                description: >-
                  The deadline, counted from the drain's start or the end of waitForJobs, such as
                  30m.
                maxLength: 32
                nullable: true
                pattern: ^(\d{1,9}(ms|s|m|h|d))+$
                type: string
              urgency:
                default: Required
                description: >-
                  Optional respects every opt-out. Required overrides opt-outs. Involuntary also
                  overrides allow and pauses.
                enum:
                - Optional
                - Required
                - Involuntary
                type: string
              waitForJobs:
                description: >-
                  Cordon, and evict nothing until the pods that run to completion have finished
                  or this time is over, such as 2h.
                maxLength: 32
                nullable: true
                pattern: ^(\d{1,9}(ms|s|m|h|d))+$
                type: string
            required:
            - nodeName
            type: object
            x-kubernetes-validations:
            - message: give deadline or timeout, not both
              rule: "!has(self.deadline) || !has(self.timeout)"
            - message: a timeout of zero would fail at once; leave it out for no limit
              rule: "!has(self.timeout) || self.timeout.matches('[1-9]')"
            - message: "onDeadline: Escalate needs a deadline or a timeout"
              rule: self.onDeadline != 'Escalate' || has(self.deadline) || has(self.timeout)
          status:
            description: How far the drain has come.
            nullable: true
            properties:
              blockers:
                description: The first 32 things in the way, those that need action first.
                items:
                  properties:
                    message:
                      type: string
                    needsAction:
                      description: "Waiting will not help: someone has to change what the message names."
                      type: boolean
                    pod:
                      description: Absent when the cause is not one pod's.
                      nullable: true
                      type: string
                    reason:
                      enum:
                      - DisruptionBudget
                      - OptedOut
                      - Unmanaged
                      - EmptyDir
                      - LastReadyReplica
                      - Surge
                      - Relaunch
                      - KeepsReturning
                      - Refused
                      - Finalizer
                      - StillTerminating
                      - ProcessesRemain
                      - VolumeAttached
                      - Paused
                      - NodeUnreachable
                      - NotCordoned
                      - Unconfirmed
                      - InvalidSpec
                      - RunningJob
                      - Unknown
                      type: string
                  required:
                  - message
                  - reason
                  type: object
                type: array
              conditions:
                description: Drained and Blocked.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              deadline:
                description: The deadline in force.
                format: date-time
                nullable: true
                pattern: >-
                  ^[0-8]\d{3}-\d\d-\d\d[Tt]\d\d:\d\d:\d\d(\.\d{1,9})?([Zz]|[+-]([01]\d|2[0-3]):[0-5]\d)$
                type: string
              drainedAt:
                description: When the drain was first Drained.
                format: date-time
                nullable: true
                pattern: >-
                  ^[0-8]\d{3}-\d\d-\d\d[Tt]\d\d:\d\d:\d\d(\.\d{1,9})?([Zz]|[+-]([01]\d|2[0-3]):[0-5]\d)$
                type: string
              executor:
                description: Who carries the drain out.
                nullable: true
                properties:
                  name:
                    type: string
                  renewedAt:
                    description: Renewed only while Draining.
                    format: date-time
                    pattern: >-
                      ^[0-8]\d{3}-\d\d-\d\d[Tt]\d\d:\d\d:\d\d(\.\d{1,9})?([Zz]|[+-]([01]\d|2[0-3]):[0-5]\d)$
                    type: string
                required:
                - name
                - renewedAt
                type: object
              jobsAwaitedUntil:
                description: When waitForJobs ended. A timeout then counts from here.
                format: date-time
                nullable: true
                pattern: >-
                  ^[0-8]\d{3}-\d\d-\d\d[Tt]\d\d:\d\d:\d\d(\.\d{1,9})?([Zz]|[+-]([01]\d|2[0-3]):[0-5]\d)$
                type: string
              message:
                description: The phase and its cause, in one sentence.
                type: string
              nodeUID:
                description: The Node that this drain is about. It says nothing of another of the same name.
                nullable: true
                type: string
              observedGeneration:
                format: int64
                nullable: true
                type: integer
              partial:
                description: >-
                  The drain has a selector or has skipped a pod, so Drained does not mean that
                  the node is empty.
                type: boolean
              phase:
                default: Pending
                description: Failed lasts until the spec is changed. Released is final.
                enum:
                - Pending
                - Draining
                - Drained
                - Failed
                - Released
                type: string
              pods:
                default:
                  remaining: 0
                  total: 0
                description: >-
                  The pods that this drain removes. DaemonSet, static and skipped pods are not
                  counted.
                properties:
                  remaining:
                    format: int32
                    type: integer
                  total:
                    format: int32
                    type: integer
                required:
                - remaining
                - total
                type: object
              remainingPods:
                description: The first 128 of the remaining pods, those furthest along first.
                items:
                  properties:
                    pod:
                      type: string
                    state:
                      description: "Stopping: the object is gone and processes are not. Preparing: for a surge or relaunch. Waiting: its turn has not come."
                      enum:
                      - Stopping
                      - Terminating
                      - Evicting
                      - Preparing
                      - Blocked
                      - Waiting
                      - Unknown
                      type: string
                  required:
                  - pod
                  - state
                  type: object
                type: array
              startedAt:
                description: When the drain left Pending. A timeout counts from here.
                format: date-time
                nullable: true
                pattern: >-
                  ^[0-8]\d{3}-\d\d-\d\d[Tt]\d\d:\d\d:\d\d(\.\d{1,9})?([Zz]|[+-]([01]\d|2[0-3]):[0-5]\d)$
                type: string
            type: object
        required:
        - spec
        title: NodeDrain
        type: object
    selectableFields:
    - jsonPath: .spec.nodeName
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  name: maintenances.bailiff.dev
spec:
  group: bailiff.dev
  names:
    categories:
    - bailiff
    kind: Maintenance
    plural: maintenances
    singular: maintenance
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.nodes.done
      name: Done
      type: integer
    - jsonPath: .status.nodes.failed
      name: Failed
      type: integer
    - jsonPath: .status.nodes.total
      name: Total
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Drains a set of nodes, a few at a time. Deleting it cancels its drains.
        properties:
          spec:
            description: Which nodes to drain, how many at a time, and when each is done.
            properties:
              awaitCommand:
                description: "Set by `bailiff drain --exec`. A node that is uncordoned before that command has run on it fails. Default: false."
                type: boolean
              awaitPods:
                description: "Whether a node is done only once its DaemonSet pods and its pinned pods are Ready again. Default: true."
                nullable: true
                type: boolean
              completeWhen:
                default: Acknowledged
                description: "What ends a drained node's turn. Acknowledged: its job succeeds, or someone deletes its NodeDrain or uncordons it."
                enum:
                - Acknowledged
                - Drained
                - Rebooted
                - NodeDeleted
                type: string
              completionTimeout:
                description: "How long a drained node may take to complete. One that fails this stays cordoned. Default: no limit."
                maxLength: 32
                nullable: true
                pattern: ^(\d{1,9}(ms|s|m|h|d))+$
                type: string
              drain:
                description: The spec of each NodeDrain.
                nullable: true
                properties:
                  allow:
                    default:
                      unmanaged: false
                    description: What may be lost. A pod outside it blocks the drain.
                    properties:
                      emptyDir:
                        description: >-
                          Names of emptyDir volumes whose data may be lost. A star stands for any run of
                          characters.
                        items:
                          maxLength: 63
                          minLength: 1
                          type: string
                        maxItems: 64
                        type: array
                      pinned:
                        description: >-
                          The downtime of pods that can run only on this node. Without it, the
                          rescheduler does not start such a drain.
                        type: boolean
                      safeToEvict:
                        description: >-
                          Also what a pod is marked as safe to lose, for cluster-autoscaler or
                          descheduler.
                        type: boolean
                      unmanaged:
                        default: false
                        description: Evict pods that no controller will recreate.
                        type: boolean
                    type: object
                  backends:
                    default:
                    - eviction
                    description: >-
                      The ways to remove a pod, tried in turn. Only eviction honours disruption
                      budgets.
                    items:
                      enum:
                      - eviction
                      - delete
                      - cri
                      maxLength: 8
                      type: string
                    maxItems: 3
                    type: array
                    x-kubernetes-validations:
                    - message: >-
                        list each back-end once, in the order eviction, delete, cri; cri alone cannot
                        empty a node
                      rule: >-
                        self in [['eviction'], ['delete'], ['eviction', 'delete'], ['eviction', 'cri'],
                        ['delete', 'cri'], ['eviction', 'delete', 'cri']]
                  deadline:
                    description: "When the node must be empty. Default: no limit."
                    format: date-time
                    nullable: true
                    pattern: >-
                      ^[0-8]\d{3}-\d\d-\d\d[Tt]\d\d:\d\d:\d\d(\.\d{1,9})?([Zz]|[+-]([01]\d|2[0-3]):[0-5]\d)$
                    type: string
                  maxGrace:
                    description: Caps each pod's own grace period, such as 2m.
                    maxLength: 32
                    nullable: true
                    pattern: ^(\d{1,9}(ms|s|m|h|d))+$
                    type: string
                  onDeadline:
                    default: Fail
                    description: >-
                      Fail gives up at the deadline. Escalate bypasses budgets and cuts grace so that
                      all processes are gone by then.
                    enum:
                    - Fail
                    - Escalate
                    type: string
                  podSelector:
                    description: "The pods to evict. Default: all. Anything narrower is a partial drain."
                    properties:
                      matchExpressions:
                        items:
                          properties:
                            key:
                              maxLength: 317
                              minLength: 1
                              type: string
                            operator:
                              enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                              maxLength: 12
                              type: string
                            values:
                              items:
                                maxLength: 63
                                type: string
                              maxItems: 256
                              type: array
                          required:
                          - key
                          - operator
                          type: object
                          x-kubernetes-validations:
                          - message: In and NotIn need values; Exists and DoesNotExist take none
                            rule: >-
                              (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) >
                              0)
                        maxItems: 64
                        type: array
                      matchLabels:
                        additionalProperties:
                          maxLength: 63
                          type: string
                        maxProperties: 64
                        type: object
                    type: object
                  reason:
                    description: Why, for people; it appears in events.
                    maxLength: 1024
                    nullable: true
                    type: string
                  skipOverdueAfter:
                    description: >-
                      Stop waiting for a pod whose deletionTimestamp is older than this. Skipping one
                      makes the drain partial.
                    maxLength: 32
                    nullable: true
                    pattern: ^(\d{1,9}(ms|s|m|h|d))+$
                    type: string
                  surge:
                    description: >-
                      Start a single-replica Deployment's replacement first, and evict once it is
                      Ready. The rescheduler does that.
                    type: boolean
                  timeout:
                    description: >-
                      The deadline, counted from the drain's start or the end of waitForJobs, such as
                      30m.
                    maxLength: 32
                    nullable: true
                    pattern: ^(\d{1,9}(ms|s|m|h|d))+$
                    type: string
                  urgency:
                    default: Required
                    description: >-
                      Optional respects every opt-out. Required overrides opt-outs. Involuntary also
                      overrides allow and pauses.
                    enum:
                    - Optional
                    - Required
                    - Involuntary
                    type: string
                  waitForJobs:
                    description: >-
                      Cordon, and evict nothing until the pods that run to completion have finished
                      or this time is over, such as 2h.
                    maxLength: 32
                    nullable: true
                    pattern: ^(\d{1,9}(ms|s|m|h|d))+$
                    type: string
                type: object
                x-kubernetes-validations:
                - message: give deadline or timeout, not both
                  rule: "!has(self.deadline) || !has(self.timeout)"
                - message: a timeout of zero would fail at once; leave it out for no limit
                  rule: "!has(self.timeout) || self.timeout.matches('[1-9]')"
                - message: "onDeadline: Escalate needs a deadline or a timeout"
                  rule: self.onDeadline != 'Escalate' || has(self.deadline) || has(self.timeout)
              healthy:
                description: >-
                  Workloads whose pods must all be Ready before a node starts, and before it is
                  done.
                items:
                  description: "The controller of some pods: a Deployment, a StatefulSet, a DaemonSet, or an operator's own resource."
                  properties:
                    kind:
                      maxLength: 63
                      minLength: 1
                      type: string
                    name:
                      maxLength: 253
                      minLength: 1
                      type: string
                    namespace:
                      maxLength: 63
                      minLength: 1
                      type: string
                  required:
                  - kind
                  - name
                  - namespace
                  type: object
                maxItems: 64
                type: array
              job:
                description: >-
                  A Job to run once on each drained node, written as a CronJob's jobTemplate. It
                  needs rescheduler.rights.jobs.
                nullable: true
                required:
                - spec
                type: object
                x-kubernetes-preserve-unknown-fields: true
              maxFailures:
                description: "Start no more nodes once this many have failed. Default: stop at the first."
                format: int32
                minimum: 0.0
                nullable: true
                type: integer
              maxUnavailable:
                description: "How many of them may be out at once, whatever the cause: a count, or a percentage rounded up. Default: 1."
                nullable: true
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: >-
                    write a count of 1 or more, or a percentage from 1% to 100%; to hold the work,
                    set paused
                  rule: "type(self) == int ? self >= 1 && self <= 100000 : self.matches('^([1-9][0-9]?|100)%$')"
              minReady:
                description: "How long the node must then be Ready before it is done. Default: 0s."
                maxLength: 32
                nullable: true
                pattern: ^(\d{1,9}(ms|s|m|h|d))+$
                type: string
              nodeSelector:
                description: >-
                  The nodes; {} for all. They are fixed when the work starts, so this cannot be
                  changed.
                properties:
                  matchExpressions:
                    items:
                      properties:
                        key:
                          maxLength: 317
                          minLength: 1
                          type: string
                        operator:
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          maxLength: 12
                          type: string
                        values:
                          items:
                            maxLength: 63
                            type: string
                          maxItems: 256
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                      x-kubernetes-validations:
                      - message: In and NotIn need values; Exists and DoesNotExist take none
                        rule: >-
                          (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) >
                          0)
                    maxItems: 64
                    type: array
                  matchLabels:
                    additionalProperties:
                      maxLength: 63
                      type: string
                    maxProperties: 64
                    type: object
                type: object
                x-kubernetes-validations:
                - message: nodeSelector cannot be changed; create another Maintenance
                  rule: self == oldSelf
              paused:
                default: false
                description: Start no more nodes. Those under way go on.
                type: boolean
              topologyKey:
                description: >-
                  A node label. All nodes with one value of it are finished before the next
                  value's begin.
                maxLength: 317
                minLength: 1
                nullable: true
                type: string
              windows:
                description: "When a node's drain may start. Default: at any time."
                items:
                  properties:
                    days:
                      description: "The days on which the window opens. Default: every day."
                      items:
                        enum:
                        - Mon
                        - Tue
                        - Wed
                        - Thu
                        - Fri
                        - Sat
                        - Sun
                        type: string
                      maxItems: 7
                      type: array
                    end:
                      description: An end that is not after the start is on the next day.
                      maxLength: 5
                      pattern: ^(([01]?\d|2[0-3]):[0-5]\d|24:00)$
                      type: string
                    start:
                      description: Such as 02:00.
                      maxLength: 5
                      pattern: ^(([01]?\d|2[0-3]):[0-5]\d|24:00)$
                      type: string
                    timeZone:
                      default: UTC
                      description: "An IANA name, such as Europe/Berlin. Default: UTC."
                      maxLength: 64
                      pattern: ^[A-Za-z][-+/\w]*$
                      type: string
                  required:
                  - end
                  - start
                  type: object
                maxItems: 32
                type: array
            required:
            - nodeSelector
            type: object
          status:
            description: How far the work has come.
            nullable: true
            properties:
              conditions:
                description: Complete.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              members:
                description: The nodes, in the order of their turns.
                items:
                  properties:
                    bootID:
                      description: The last boot before it was drained.
                      nullable: true
                      type: string
                    domain:
                      description: Its value of topologyKey.
                      nullable: true
                      type: string
                    drainedAt:
                      format: date-time
                      nullable: true
                      pattern: >-
                        ^[0-8]\d{3}-\d\d-\d\d[Tt]\d\d:\d\d:\d\d(\.\d{1,9})?([Zz]|[+-]([01]\d|2[0-3]):[0-5]\d)$
                      type: string
                    message:
                      description: What it waits for, or why it failed or was passed over.
                      type: string
                    name:
                      type: string
                    pinned:
                      additionalProperties:
                        format: int32
                        type: integer
                      description: How many Ready pods each workload had that can run only here, by its UID.
                      type: object
                    releasedAt:
                      description: When it was found fit to be uncordoned.
                      format: date-time
                      nullable: true
                      pattern: >-
                        ^[0-8]\d{3}-\d\d-\d\d[Tt]\d\d:\d\d:\d\d(\.\d{1,9})?([Zz]|[+-]([01]\d|2[0-3]):[0-5]\d)$
                      type: string
                    since:
                      description: When it began Settling, or when its NodeDrain was found to have gone too early.
                      format: date-time
                      nullable: true
                      pattern: >-
                        ^[0-8]\d{3}-\d\d-\d\d[Tt]\d\d:\d\d:\d\d(\.\d{1,9})?([Zz]|[+-]([01]\d|2[0-3]):[0-5]\d)$
                      type: string
                    state:
                      description: "Drained: empty now, and ready to be worked on. Settling: completeWhen is met, and the node has yet to work again."
                      enum:
                      - Waiting
                      - Draining
                      - Drained
                      - Settling
                      - Done
                      - Failed
                      type: string
                    uid:
                      type: string
                    unreadyBefore:
                      description: >-
                        The UIDs of the DaemonSets whose pod here was not Ready before its turn, and so
                        is not waited for.
                      items:
                        type: string
                      type: array
                  required:
                  - name
                  - state
                  - uid
                  type: object
                type: array
              message:
                description: The phase and its cause, in one sentence.
                type: string
              nodes:
                default:
                  done: 0
                  failed: 0
                  total: 0
                properties:
                  done:
                    format: int32
                    type: integer
                  failed:
                    format: int32
                    type: integer
                  total:
                    format: int32
                    type: integer
                required:
                - done
                - failed
                - total
                type: object
              observedGeneration:
                format: int64
                nullable: true
                type: integer
              phase:
                default: Pending
                description: Failed lasts until maxFailures is raised. Complete is final.
                enum:
                - Pending
                - Running
                - Paused
                - Complete
                - Failed
                type: string
              startedAt:
                description: When the members were fixed.
                format: date-time
                nullable: true
                pattern: >-
                  ^[0-8]\d{3}-\d\d-\d\d[Tt]\d\d:\d\d:\d\d(\.\d{1,9})?([Zz]|[+-]([01]\d|2[0-3]):[0-5]\d)$
                type: string
            type: object
        required:
        - spec
        title: Maintenance
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  name: pauses.bailiff.dev
spec:
  group: bailiff.dev
  names:
    categories:
    - bailiff
    kind: Pause
    plural: pauses
    singular: pause
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.scope
      name: Scope
      type: string
    - jsonPath: .spec.until
      name: Until
      type: string
    - jsonPath: .spec.reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          While a Pause exists, nothing new is killed on its nodes. Involuntary drains go
          on.
        properties:
          spec:
            description: >-
              While a Pause exists, nothing new is killed on its nodes. Involuntary drains go
              on.
            properties:
              nodeSelector:
                description: "The nodes to pause. Default: all."
                nullable: true
                properties:
                  matchExpressions:
                    description: >-
                      matchExpressions is a list of label selector requirements. The requirements are
                      ANDed.
                    items:
                      description: >-
                        A label selector requirement is a selector that contains values, a key, and an
                        operator that relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies to.
                          type: string
                        operator:
                          description: >-
                            operator represents a key's relationship to a set of values. Valid operators
                            are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: >-
                            values is an array of string values. If the operator is In or NotIn, the values
                            array must be non-empty. If the operator is Exists or DoesNotExist, the values
                            array must be empty. This array is replaced during a strategic merge patch.
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: >-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the
                      matchLabels map is equivalent to an element of matchExpressions, whose key field is
                      "key", the operator is "In", and the values array contains only "value". The
                      requirements are ANDed.
                    type: object
                type: object
              reason:
                maxLength: 1024
                nullable: true
                type: string
              scope:
                default: All
                description: All stops pressure rules and drains; Pressure stops only the rules.
                enum:
                - All
                - Pressure
                type: string
              until:
                description: "When the pause ends by itself. Default: when it is deleted."
                format: date-time
                nullable: true
                pattern: >-
                  ^[0-8]\d{3}-\d\d-\d\d[Tt]\d\d:\d\d:\d\d(\.\d{1,9})?([Zz]|[+-]([01]\d|2[0-3]):[0-5]\d)$
                type: string
            type: object
        required:
        - spec
        title: Pause
        type: object
    served: true
    storage: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  name: evictionrecords.bailiff.dev
spec:
  group: bailiff.dev
  names:
    kind: EvictionRecord
    plural: evictionrecords
    singular: evictionrecord
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.pod.workload
      name: Workload
      type: string
    - jsonPath: .spec.nodeName
      name: Node
      type: string
    - jsonPath: .spec.by
      name: By
      type: string
    - jsonPath: .spec.ending
      name: Ending
      type: string
    - jsonPath: .spec.verdict
      name: Verdict
      type: string
    - jsonPath: .spec.count
      name: Count
      type: integer
    - jsonPath: .spec.at
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          One decision of a pressure rule, dry or real, or one kill by the kubelet or the
          kernel. Agents write these.
        properties:
          spec:
            properties:
              aftermath:
                default: ""
                description: How it ended, in words.
                maxLength: 1024
                type: string
              at:
                format: date-time
                pattern: >-
                  ^[0-8]\d{3}-\d\d-\d\d[Tt]\d\d:\d\d:\d\d(\.\d{1,9})?([Zz]|[+-]([01]\d|2[0-3]):[0-5]\d)$
                type: string
              by:
                enum:
                - Rule
                - Kubelet
                - Kernel
                type: string
              cause:
                description: The pod that grew, if that was not this one.
                nullable: true
                properties:
                  growth:
                    nullable: true
                    properties:
                      amount:
                        format: double
                        type: number
                      seconds:
                        format: double
                        type: number
                    required:
                    - amount
                    - seconds
                    type: object
                  name:
                    description: "`NAMESPACE/NAME`. A runner-up in another namespace has none."
                    maxLength: 320
                    nullable: true
                    type: string
                  passedOver:
                    maxLength: 200
                    type: string
                  priority:
                    format: int32
                    type: integer
                  request:
                    format: double
                    type: number
                  used:
                    format: double
                    type: number
                required:
                - passedOver
                - priority
                - request
                - used
                type: object
              count:
                description: "How many it stands for: this one, and earlier ones like it that were folded into it."
                format: uint32
                minimum: 0.0
                type: integer
              ending:
                enum:
                - Pending
                - Evicted
                - Restarted
                - Refused
                - Withdrawn
                - Gone
                - DryRun
                - Killed
                - Relieved
                type: string
              expiresAt:
                description: When the record is deleted.
                format: date-time
                pattern: >-
                  ^[0-8]\d{3}-\d\d-\d\d[Tt]\d\d:\d\d:\d\d(\.\d{1,9})?([Zz]|[+-]([01]\d|2[0-3]):[0-5]\d)$
                type: string
              log:
                description: The container's last lines, where the agent is set to read them.
                items:
                  maxLength: 200
                  type: string
                maxItems: 50
                type: array
              miss:
                description: "Only for a kill by the kubelet or the kernel: why no rule came first."
                enum:
                - DryRun
                - Blocked
                - Late
                - Silent
                - Unguarded
                type: string
              nodeName:
                maxLength: 253
                type: string
              open:
                default: false
                description: The agent still follows the pod, so the ending or the verdict may change.
                type: boolean
              pod:
                properties:
                  container:
                    description: The one at fault, if that is known.
                    maxLength: 63
                    nullable: true
                    type: string
                  label:
                    description: A label that selects the workload's pods, as `KEY=VALUE`.
                    maxLength: 128
                    nullable: true
                    type: string
                  name:
                    maxLength: 253
                    type: string
                  uid:
                    maxLength: 64
                    type: string
                  workload:
                    description: Such as `Deployment/shop`.
                    maxLength: 320
                    type: string
                required:
                - name
                - uid
                - workload
                type: object
              pool:
                description: From the node's labels.
                maxLength: 63
                nullable: true
                type: string
              reading:
                nullable: true
                properties:
                  capacity:
                    description: Only for something that runs out.
                    format: double
                    nullable: true
                    type: number
                  kubeletThreshold:
                    description: Where the kubelet acts.
                    format: double
                    nullable: true
                    type: number
                  signal:
                    maxLength: 80
                    type: string
                  threshold:
                    format: double
                    type: number
                  unit:
                    enum:
                    - bytes
                    - count
                    - percent
                    - ratio
                    - cores
                    - bytesPerSecond
                    type: string
                  value:
                    format: double
                    type: number
                  worst:
                    description: The worst from then until the ending or the verdict.
                    format: double
                    type: number
                required:
                - signal
                - threshold
                - unit
                - value
                - worst
                type: object
              reason:
                maxLength: 1024
                type: string
              relief:
                description: Only where the rule gave the pod a relief in place of an eviction.
                nullable: true
                properties:
                  advisedLimit:
                    description: And its limit.
                    format: double
                    nullable: true
                    type: number
                  advisedRequest:
                    description: "For a resize: the container's memory request that its owner should set, in bytes."
                    format: double
                    nullable: true
                    type: number
                  kind:
                    enum:
                    - hold
                    - throttle
                    - resize
                    type: string
                required:
                - kind
                type: object
              rule:
                description: "For a kill by the kubelet or the kernel: the rule that should have come first, if there is one."
                maxLength: 63
                nullable: true
                type: string
              runnersUp:
                default: []
                items:
                  properties:
                    growth:
                      nullable: true
                      properties:
                        amount:
                          format: double
                          type: number
                        seconds:
                          format: double
                          type: number
                      required:
                      - amount
                      - seconds
                      type: object
                    name:
                      description: "`NAMESPACE/NAME`. A runner-up in another namespace has none."
                      maxLength: 320
                      nullable: true
                      type: string
                    passedOver:
                      maxLength: 200
                      type: string
                    priority:
                      format: int32
                      type: integer
                    request:
                      format: double
                      type: number
                    used:
                      format: double
                      type: number
                  required:
                  - passedOver
                  - priority
                  - request
                  - used
                  type: object
                maxItems: 5
                type: array
              usage:
                description: The pod's part in the signal.
                nullable: true
                properties:
                  curve:
                    description: >-
                      Pairs of seconds from `at` and an amount. Before `at`, the amount of a supply
                      is the most that had been held.
                    items:
                      items:
                        format: double
                        type: number
                      maxItems: 2
                      minItems: 2
                      type: array
                    maxItems: 48
                    type: array
                  curveIsContainers:
                    default: false
                    description: The curve is that of one container among several.
                    type: boolean
                  growth:
                    nullable: true
                    properties:
                      amount:
                        format: double
                        type: number
                      seconds:
                        format: double
                        type: number
                    required:
                    - amount
                    - seconds
                    type: object
                  memoryLimit:
                    description: The memory limit of the container at fault, or of the pod, in bytes.
                    format: double
                    nullable: true
                    type: number
                  peak:
                    description: The most since then.
                    format: double
                    type: number
                  request:
                    format: double
                    type: number
                  unit:
                    enum:
                    - bytes
                    - count
                    - percent
                    - ratio
                    - cores
                    - bytesPerSecond
                    type: string
                  used:
                    format: double
                    type: number
                required:
                - curve
                - peak
                - request
                - unit
                - used
                type: object
              verdict:
                description: Only for a dry run.
                enum:
                - needed
                - needless
                - unknown
                type: string
            required:
            - at
            - by
            - count
            - ending
            - expiresAt
            - nodeName
            - pod
            - reason
            type: object
        required:
        - spec
        title: EvictionRecord
        type: object
    selectableFields:
    - jsonPath: .spec.nodeName
    served: true
    storage: true
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: bailiff-agent}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [list, watch, delete]}
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch, patch]}
  - {apiGroups: [""], resources: [nodes/status], verbs: [patch]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  - {apiGroups: [bailiff.dev], resources: [pauses], verbs: [list, watch]}
  # Records, which the agent also folds and expires. Jobs are read to tell their CronJob.
  - {apiGroups: [bailiff.dev], resources: [evictionrecords], verbs: [get, list, create, update, patch, delete]}
  - {apiGroups: [batch], resources: [jobs], verbs: [get]}
  # Drains. Owners are read to hold a last Ready replica; claims and volumes, to tell which volumes stay attached.
  - {apiGroups: [bailiff.dev], resources: [nodedrains], verbs: [list, watch]}
  - {apiGroups: [bailiff.dev], resources: [nodedrains/status], verbs: [update]}
  # Only for cloud notices: the agent writes the drain that a notice calls for.
  - {apiGroups: [bailiff.dev], resources: [nodedrains], verbs: [get, create, update, delete]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
  - {apiGroups: [apps], resources: [replicasets, statefulsets], verbs: [get]}
  - {apiGroups: [""], resources: [persistentvolumeclaims, persistentvolumes], verbs: [get]}
  # A drain keeps a Service's last endpoint in the load balancer, and evicts the pods of webhooks last.
  # A hold leaves a Service's pods alone.
  - {apiGroups: [""], resources: [services], verbs: [list]}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
    verbs: [list]
---
# Whoever may view a namespace may read its records.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: bailiff-view
  labels: {"rbac.authorization.k8s.io/aggregate-to-view":"true"}
rules: [{apiGroups: [bailiff.dev], resources: [evictionrecords], verbs: [get, list, watch]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: bailiff-rescheduler}
rules:
  # What the scheduler and admission look at.
  - apiGroups: [""]
    resources: [pods, namespaces, persistentvolumeclaims, persistentvolumes, replicationcontrollers, limitranges]
    verbs: [list, watch]
  - {apiGroups: [apps], resources: [replicasets, statefulsets], verbs: [list, watch]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
  - {apiGroups: [storage.k8s.io], resources: [storageclasses, csinodes, volumeattachments], verbs: [list, watch]}
  - {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [list, watch]}
  # Nodes are patched for their expiry, for the taints that steer or refuse new pods, and to remove orphaned marks.
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch, patch]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  - {apiGroups: [bailiff.dev], resources: [nodedrains], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [bailiff.dev], resources: [pauses], verbs: [list, watch, create]}
  - {apiGroups: [bailiff.dev], resources: [maintenances], verbs: [list, watch]}
  - {apiGroups: [bailiff.dev], resources: [maintenances/status, nodedrains/status], verbs: [update]}
  - {apiGroups: [bailiff.dev], resources: [evictionrecords], verbs: [get, list, watch, update, delete]}
  # To drain a node whose agent is silent. A repeat offender's pods get a condition.
  - {apiGroups: [""], resources: [pods], verbs: [delete]}
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  - {apiGroups: [""], resources: [pods/status, nodes/status], verbs: [patch]}
  - {apiGroups: [""], resources: [persistentvolumeclaims, persistentvolumes], verbs: [get]}
  - {apiGroups: [apps], resources: [replicasets], verbs: [get]}
  - {apiGroups: [""], resources: [services], verbs: [list]}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: bailiff-agent}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: bailiff-agent}
subjects: [{kind: ServiceAccount, name: bailiff-agent, namespace: bailiff-system}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: bailiff-rescheduler}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: bailiff-rescheduler}
subjects: [{kind: ServiceAccount, name: bailiff-rescheduler, namespace: bailiff-system}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: bailiff-agent, namespace: bailiff-system}
rules:
  # An agent that stops looks whether it is being uninstalled, and then removes its files from the node.
  - {apiGroups: [apps], resources: [daemonsets], resourceNames: [bailiff-agent], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: bailiff-rescheduler, namespace: bailiff-system}
rules:
  # RBAC cannot hold `create` to a name.
  - {apiGroups: [""], resources: [configmaps], verbs: [create]}
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [bailiff-rescheduler-ledger, bailiff-rescheduler-report, bailiff-rescheduler-breaker, bailiff-rescheduler-offenders]
    verbs: [get, update]
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [bailiff-rescheduler], verbs: [get, update]}
---
# Events about nodes and drains are kept in `default`. The breaker and Maintenances read them.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: bailiff-rescheduler-events, namespace: default}
rules: [{apiGroups: [""], resources: [events], verbs: [list, watch]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: bailiff-agent, namespace: bailiff-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: bailiff-agent}
subjects: [{kind: ServiceAccount, name: bailiff-agent, namespace: bailiff-system}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: bailiff-rescheduler, namespace: bailiff-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: bailiff-rescheduler}
subjects: [{kind: ServiceAccount, name: bailiff-rescheduler, namespace: bailiff-system}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: bailiff-rescheduler-events, namespace: default}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: bailiff-rescheduler-events}
subjects: [{kind: ServiceAccount, name: bailiff-rescheduler, namespace: bailiff-system}]
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: bailiff-agent
  namespace: bailiff-system
  labels: {app.kubernetes.io/name: bailiff, app.kubernetes.io/component: agent}
spec:
  updateStrategy: {"rollingUpdate":{"maxUnavailable":"10%"}}
  selector:
    matchLabels: {app.kubernetes.io/name: bailiff, app.kubernetes.io/component: agent}
  template:
    metadata:
      labels: {app.kubernetes.io/name: bailiff, app.kubernetes.io/component: agent}
    spec:
      serviceAccountName: bailiff-agent
      terminationGracePeriodSeconds: 10
      enableServiceLinks: false
      affinity: {"nodeAffinity":{"requiredDuringSchedulingIgnoredDuringExecution":{"nodeSelectorTerms":[{"matchExpressions":[{"key":"eks.amazonaws.com/compute-type","operator":"NotIn","values":["fargate"]},{"key":"type","operator":"NotIn","values":["virtual-kubelet"]}]}]}}}
      nodeSelector: {"kubernetes.io/os":"linux"}
      priorityClassName: "system-node-critical"
      tolerations: [{"operator":"Exists"}]
      containers:
        - name: agent
          image: bailiff:0.2.0
          imagePullPolicy: IfNotPresent
          livenessProbe: {httpGet: {path: /healthz, port: metrics}, periodSeconds: 20, timeoutSeconds: 5}
          readinessProbe: {httpGet: {path: /readyz, port: metrics}, periodSeconds: 5, timeoutSeconds: 5}
          resources: {"limits":{"memory":"256Mi"},"requests":{"cpu":"100m","memory":"64Mi"}}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            privileged: false
            readOnlyRootFilesystem: true
            runAsUser: 0
            seccompProfile:
              type: RuntimeDefault
          args:
            - agent
            - --config=/etc/bailiff/config.yaml
            - --cgroup-root=/host/sys/fs/cgroup
          env:
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
          ports: [{name: metrics, containerPort: 9779}]
          volumeMounts:
            - {name: config, mountPath: /etc/bailiff, readOnly: true}
            - {name: cgroups, mountPath: /host/sys/fs/cgroup, readOnly: true}
            - {name: run, mountPath: /host/run, readOnly: true}
            - {name: state, mountPath: /host/run/bailiff/state}
      volumes:
        - {name: config, configMap: {name: bailiff-agent}}
        - {name: cgroups, hostPath: {path: /sys/fs/cgroup, type: Directory}}
        - {name: state, hostPath: {path: /run/bailiff/state, type: DirectoryOrCreate}}
        - {name: run, hostPath: {path: /run, type: DirectoryOrCreate}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: bailiff-rescheduler
  namespace: bailiff-system
  labels: {app.kubernetes.io/name: bailiff, app.kubernetes.io/component: rescheduler}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: bailiff, app.kubernetes.io/component: rescheduler}
  template:
    metadata:
      labels: {app.kubernetes.io/name: bailiff, app.kubernetes.io/component: rescheduler}
    spec:
      serviceAccountName: bailiff-rescheduler
      terminationGracePeriodSeconds: 10
      enableServiceLinks: false
      affinity: {"podAntiAffinity":{"preferredDuringSchedulingIgnoredDuringExecution":[{"podAffinityTerm":{"labelSelector":{"matchLabels":{"app.kubernetes.io/component":"rescheduler","app.kubernetes.io/name":"bailiff"}},"topologyKey":"kubernetes.io/hostname"},"weight":100}]}}
      nodeSelector: {"kubernetes.io/os":"linux"}
      priorityClassName: "system-cluster-critical"
      topologySpreadConstraints: [{"labelSelector":{"matchLabels":{"app.kubernetes.io/component":"rescheduler","app.kubernetes.io/name":"bailiff"}},"maxSkew":1,"topologyKey":"topology.kubernetes.io/zone","whenUnsatisfiable":"ScheduleAnyway"}]
      containers:
        - name: rescheduler
          image: bailiff:0.2.0
          imagePullPolicy: IfNotPresent
          livenessProbe: {httpGet: {path: /healthz, port: metrics}, periodSeconds: 20, timeoutSeconds: 5}
          readinessProbe: {httpGet: {path: /readyz, port: metrics}, periodSeconds: 5, timeoutSeconds: 5}
          resources: {"limits":{"memory":"1Gi"},"requests":{"cpu":"50m","memory":"128Mi"}}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
            runAsNonRoot: true
            runAsUser: 65532
            seccompProfile:
              type: RuntimeDefault
          args:
            - rescheduler
            - --config=/etc/bailiff/config.yaml
            - --listen-address=:9235
          env:
            - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
          ports: [{name: metrics, containerPort: 9235}]
          volumeMounts:
            - {name: config, mountPath: /etc/bailiff, readOnly: true}
      volumes:
        - {name: config, configMap: {name: bailiff-rescheduler}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: bailiff-agent-nodes}
spec:
  failurePolicy: Fail
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes, nodes/status], scope: "*"}]
  matchConditions:
    - name: from-an-agent
      expression: request.userInfo.username == 'system:serviceaccount:bailiff-system:bailiff-agent'
  variables:
    - name: node
      expression: request.userInfo.extra[?'authentication.kubernetes.io/node-name'].orValue(['(none)'])[0]
  validations:
    - message: an agent may change only its own node
      expression: object.metadata.name == variables.node
    - message: an agent may change only its own labels and annotations
      expression: |-
        [[dyn(object).?metadata.orValue({}), dyn(oldObject).?metadata.orValue({})]].all(m, m.all(side, side.all(k,
          k in ['labels', 'annotations', 'managedFields'] || m[0][?k] == m[1][?k]))) &&
        [[dyn(object).?metadata.?labels.orValue({}), dyn(oldObject).?metadata.?labels.orValue({})]].all(m, m.all(side, side.all(k,
          k in ['node.kubernetes.io/exclude-from-external-load-balancers'] || m[0][?k] == m[1][?k]))) &&
        [[dyn(object).?metadata.?annotations.orValue({}), dyn(oldObject).?metadata.?annotations.orValue({})]].all(m, m.all(side, side.all(k,
          k in ['bailiff.dev/drains', 'bailiff.dev/kills', 'bailiff.dev/reliefs', 'bailiff.dev/renewed-at', 'bailiff.dev/usage'] || m[0][?k] == m[1][?k])))
    - message: an agent may change only the cordon and its own taints, which evict nothing
      expression: |-
        [[dyn(object).?spec.orValue({}), dyn(oldObject).?spec.orValue({})]].all(m, m.all(side, side.all(k,
          k in ['unschedulable', 'taints'] || m[0][?k] == m[1][?k]))) &&
        [[dyn(object).?spec.?taints.orValue([]), dyn(oldObject).?spec.?taints.orValue([])]].all(l, l.all(side, side.all(x,
          x.key.startsWith('pressure.bailiff.dev/') && x.effect != 'NoExecute' || x in l[0] && x in l[1])))
    - message: an agent may change only its own conditions
      expression: |-
        [[dyn(object).?status.orValue({}), dyn(oldObject).?status.orValue({})]].all(m, m.all(side, side.all(k,
          k in ['conditions'] || m[0][?k] == m[1][?k]))) &&
        [[dyn(object).?status.?conditions.orValue([]), dyn(oldObject).?status.?conditions.orValue([])]].all(l, l.all(side, side.all(x,
          x.type in ['MaintenancePlanned', 'DrainInProgress', 'Drained', 'RebootRequired'] || x in l[0] && x in l[1])))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: bailiff-agent-pods}
spec:
  failurePolicy: Fail
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [UPDATE, DELETE], resources: [pods, pods/status], scope: "*"}]
  matchConditions:
    - name: from-an-agent
      expression: request.userInfo.username == 'system:serviceaccount:bailiff-system:bailiff-agent'
  variables:
    - name: node
      expression: request.userInfo.extra[?'authentication.kubernetes.io/node-name'].orValue(['(none)'])[0]
  validations:
    - message: an agent may touch only the pods of its own node
      expression: oldObject.spec.?nodeName.orValue('') == variables.node
    - message: an agent may change only a pod's DisruptionTarget condition, and its own
      expression: |-
        request.operation == 'DELETE' ||
        [[dyn(object).?metadata.orValue({}), dyn(oldObject).?metadata.orValue({})]].all(m, m.all(side, side.all(k,
          k in ['managedFields'] || m[0][?k] == m[1][?k]))) &&
        [[dyn(object).?status.orValue({}), dyn(oldObject).?status.orValue({})]].all(m, m.all(side, side.all(k,
          k in ['conditions'] || m[0][?k] == m[1][?k]))) &&
        [[dyn(object).?status.?conditions.orValue([]), dyn(oldObject).?status.?conditions.orValue([])]].all(l, l.all(side, side.all(x,
          x.type in ['DisruptionTarget', 'bailiff.dev/Resized'] || x in l[0] && x in l[1])))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: bailiff-agent-drains}
spec:
  failurePolicy: Fail
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules: [{apiGroups: [bailiff.dev], apiVersions: ["*"], operations: [CREATE, UPDATE, DELETE], resources: [nodedrains, nodedrains/status], scope: "*"}]
  matchConditions:
    - name: from-an-agent
      expression: request.userInfo.username == 'system:serviceaccount:bailiff-system:bailiff-agent'
  variables:
    - name: node
      expression: request.userInfo.extra[?'authentication.kubernetes.io/node-name'].orValue(['(none)'])[0]
  validations:
    - message: an agent may touch only the drains of its own node
      expression: "(request.operation == 'CREATE' ? object : oldObject).spec.nodeName == variables.node"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: bailiff-agent-records}
spec:
  failurePolicy: Fail
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules: [{apiGroups: [bailiff.dev], apiVersions: ["*"], operations: [CREATE, UPDATE, DELETE], resources: [evictionrecords], scope: "*"}]
  matchConditions:
    - name: from-an-agent
      expression: request.userInfo.username == 'system:serviceaccount:bailiff-system:bailiff-agent'
  variables:
    - name: node
      expression: request.userInfo.extra[?'authentication.kubernetes.io/node-name'].orValue(['(none)'])[0]
  validations:
    - message: an agent may touch only the records of its own node
      expression: "[object, oldObject].all(record, record == null || record.spec.nodeName == variables.node)"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: bailiff-agent-events}
spec:
  failurePolicy: Fail
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [events], scope: "*"}]
  matchConditions:
    - name: from-an-agent
      expression: request.userInfo.username == 'system:serviceaccount:bailiff-system:bailiff-agent'
  variables:
    - name: node
      expression: request.userInfo.extra[?'authentication.kubernetes.io/node-name'].orValue(['(none)'])[0]
  validations:
    - message: an agent may write events only in its own node's name
      expression: object.?source.?host.orValue('') == variables.node
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: bailiff-agent-nodes}
spec:
  policyName: bailiff-agent-nodes
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: bailiff-agent-pods}
spec:
  policyName: bailiff-agent-pods
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: bailiff-agent-drains}
spec:
  policyName: bailiff-agent-drains
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: bailiff-agent-records}
spec:
  policyName: bailiff-agent-records
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: bailiff-agent-events}
spec:
  policyName: bailiff-agent-events
  validationActions: [Deny]
