# Each scenario has a namespace, queues, cohorts and flavors of its own, and takes one step at a time.
#
#   queues, cohorts  Their specs. `gpus` and `cpus` stand for resource groups: for each flavor in order, its nominal
#                    quota or its whole entry. A LocalQueue has its ClusterQueue's name.
#   flavors          The specs of those that have one.
#   racks            For a flavor named `racked`: the GPUs of each node of each rack.
#   steps            `job` is submitted to the queue that its first letter names. `finish` completes one. `queue`,
#                    `localQueue` and `workload` take a patch of their spec.
#
# decisions.yaml holds what Kueue made of each step.
classic:
  best-effort-passes-a-large-head:
    queues: {a: {gpus: {f: 8}}}
    steps: [{job: a1, gpus: 6}, {job: a2, gpus: 4}, {job: a3, gpus: 2}, {job: a4, gpus: 3}, {finish: a1}, {finish: a3}]
  strict-order-blocks-behind-its-head:
    queues: {a: {gpus: {f: 8}, queueingStrategy: StrictFIFO}}
    steps:
      [{job: a1, gpus: 6}, {job: a2, gpus: 4}, {job: a3, gpus: 1}, {job: a4, gpus: 1, priority: 5}, {finish: a1}]
  priority-goes-before-age:
    queues: {a: {gpus: {f: 4}}}
    steps:
      - {job: a1, gpus: 4}
      - {job: a2, gpus: 4, priority: 1}
      - {job: a3, gpus: 4, priority: 5}
      - {job: a4, gpus: 4, priority: 5}
      - {finish: a1}
      - {finish: a3}
      - {finish: a4}
  borrowing-up-to-a-limit:
    queues:
      a: {cohortName: c, gpus: {f: {nominalQuota: 4, borrowingLimit: 3}}}
      b: {cohortName: c, gpus: {f: 6}}
    steps: [{job: a1, gpus: 6}, {job: a2, gpus: 2}, {job: a3, gpus: 1}, {job: b1, gpus: 4}, {job: a4, gpus: 8}, {finish: a1}]
  lending-limit-keeps-the-rest:
    queues:
      a: {cohortName: c, gpus: {f: 2}}
      b: {cohortName: c, gpus: {f: {nominalQuota: 8, lendingLimit: 3}}}
    steps: [{job: a1, gpus: 6}, {job: a2, gpus: 5}, {job: b1, gpus: 5}, {job: b2, gpus: 1}, {finish: a2}]
  cohort-tree-with-quota-of-its-own:
    cohorts: {research: {parentName: org, gpus: {f: 4}}}
    queues:
      p: {cohortName: org, gpus: {f: {nominalQuota: 16, lendingLimit: 6}}}
      a: {cohortName: research, gpus: {f: {nominalQuota: 8, borrowingLimit: 10}}}
      b: {cohortName: research, gpus: {f: 4}}
    steps:
      - {job: a1, gpus: 2}
      - {job: b1, gpus: 9}
      - {job: p1, gpus: 12}
      - {job: a2, gpus: 10}
      - {job: a3, gpus: 19}
      - {job: a4, gpus: 9}
      - {finish: b1}
      - {finish: a4}
  limits-on-a-cohort:
    cohorts:
      left: {parentName: top, gpus: {f: {nominalQuota: 0, borrowingLimit: 2}}}
      right: {parentName: top, gpus: {f: {nominalQuota: 0, lendingLimit: 5}}}
    queues:
      a: {cohortName: left, gpus: {f: 4}}
      b: {cohortName: right, gpus: {f: 8}}
      c: {cohortName: top, gpus: {f: 0}}
    steps: [{job: a1, gpus: 7}, {job: a2, gpus: 6}, {job: c1, gpus: 4}, {job: c2, gpus: 3}, {job: b1, gpus: 4}, {job: b2, gpus: 3}]
  the-one-within-its-quota-goes-first:
    queues:
      a: {cohortName: c, gpus: {f: 0}}
      b: {cohortName: c, gpus: {f: 4}}
      d: {cohortName: c, gpus: {f: 0}}
    steps: [{job: d1, gpus: 4}, {job: a1, gpus: 4, priority: 9}, {job: b1, gpus: 4}, {finish: d1}, {finish: b1}]
  flavors-in-order:
    queues: {a: {gpus: {first: 4, second: 8}}}
    steps: [{job: a1, gpus: 3}, {job: a2, gpus: 3}, {job: a3, gpus: 1}, {job: a4, gpus: 6}, {finish: a2}]
  flavors-by-selector-and-taint:
    flavors:
      spot: {nodeLabels: {pool: spot}, nodeTaints: [{key: spot, effect: NoSchedule}]}
      old: {nodeLabels: {pool: old}}
      new: {nodeLabels: {pool: new}}
    queues: {a: {gpus: {spot: 4, old: 4, new: 4}}}
    steps:
      - {job: a1, gpus: 1}
      - {job: a2, gpus: 1, pod: {tolerations: [{key: spot, operator: Exists}]}}
      - {job: a3, gpus: 1, pod: {nodeSelector: {pool: new}}}
      - {job: a4, gpus: 1, pod: {nodeSelector: {pool: none}}}
      - {job: a5, gpus: 1, pod: {nodeSelector: {zone: any}}}
  two-resource-groups:
    queues: {a: {gpus: {g1: 2, g2: 4}, cpus: {c1: 4, c2: 8}}, b: {gpus: {g1: 2}}}
    steps:
      - {job: a1, gpus: 2, cpus: 6}
      - {job: a2, gpus: 1, cpus: 3}
      - {job: a3, gpus: 1, cpus: 3}
      - {job: b1, gpus: 1, cpus: 1}
      - {finish: a1}
  borrow-before-the-next-flavor:
    queues:
      a: {cohortName: c, gpus: {first: 2, second: 4}}
      b: {cohortName: c, gpus: {first: 4, second: 0}}
    steps: [{job: a1, gpus: 4}, {job: a2, gpus: 4}, {job: a3, gpus: 2}]
  next-flavor-before-borrowing:
    queues:
      a: {cohortName: c, gpus: {first: 2, second: 4}, flavorFungibility: {whenCanBorrow: TryNextFlavor}}
      b: {cohortName: c, gpus: {first: 4, second: 4}}
    steps: [{job: a1, gpus: 4}, {job: a2, gpus: 4}, {job: a3, gpus: 4}]
  next-flavor-before-preempting:
    queues: {a: {gpus: {first: 4, second: 4}, preemption: {withinClusterQueue: LowerPriority}}}
    steps: [{job: a1, gpus: 4}, {job: a2, gpus: 4, priority: 5}, {job: a3, gpus: 4, priority: 9}]
  preempt-before-the-next-flavor:
    queues:
      a:
        gpus: {first: 4, second: 4}
        preemption: {withinClusterQueue: LowerPriority}
        flavorFungibility: {whenCanPreempt: MayStopSearch}
    steps: [{job: a1, gpus: 4}, {job: a2, gpus: 4, priority: 5}, {job: a3, gpus: 2, priority: 1}]
  preemption-preferred-to-borrowing:
    queues:
      a:
        cohortName: c
        gpus: {first: 0, second: 4}
        preemption: {withinClusterQueue: LowerPriority}
        flavorFungibility: {whenCanBorrow: TryNextFlavor, whenCanPreempt: TryNextFlavor, preference: PreemptionOverBorrowing}
      b: {cohortName: c, gpus: {first: 4, second: 0}}
    steps: [{job: a1, gpus: 4}, {job: a2, gpus: 4, priority: 5}]
  lower-priority-and-newest-victims:
    queues: {a: {gpus: {f: 8}, preemption: {withinClusterQueue: LowerPriority}}}
    steps:
      - {job: a1, gpus: 2, priority: 1}
      - {job: a2, gpus: 2, priority: 1}
      - {job: a3, gpus: 4, priority: 5}
      - {job: a4, gpus: 2, priority: 5}
      - {job: a5, gpus: 4, priority: 5}
      - {job: a6, gpus: 6, priority: 9}
      - {finish: a6}
  no-more-victims-than-needed:
    queues: {a: {gpus: {f: 8}, preemption: {withinClusterQueue: LowerPriority}}}
    steps:
      - {job: a1, gpus: 5, priority: 5}
      - {job: a2, gpus: 2, priority: 1}
      - {job: a3, gpus: 1}
      - {job: a4, gpus: 5, priority: 9}
      - {job: a5, gpus: 9, priority: 9}
  newer-of-equal-priority:
    queues: {a: {gpus: {f: 4}, preemption: {withinClusterQueue: LowerOrNewerEqualPriority}}}
    steps: [{job: a1, gpus: 3}, {job: a2, gpus: 4}, {job: a3, gpus: 1}, {finish: a1}, {finish: a2}]
  reclaim-from-anyone:
    queues:
      a: {cohortName: c, gpus: {f: 4}, preemption: {reclaimWithinCohort: Any}}
      b: {cohortName: c, gpus: {f: 4}}
    steps:
      - {job: b1, gpus: 4, priority: 9}
      - {job: b2, gpus: 2, priority: 9}
      - {job: b3, gpus: 2, priority: 9}
      - {job: a1, gpus: 5}
      - {job: a2, gpus: 2}
      - {job: a3, gpus: 2}
      - {finish: a2}
  reclaim-from-lower-priority:
    queues:
      a: {cohortName: c, gpus: {f: 4}, preemption: {reclaimWithinCohort: LowerPriority}}
      b: {cohortName: c, gpus: {f: 2}}
    steps:
      - {job: b1, gpus: 3, priority: 5}
      - {job: b2, gpus: 3, priority: 1}
      - {job: a1, gpus: 3, priority: 1}
      - {job: a2, gpus: 3, priority: 5}
      - {job: a3, gpus: 1, priority: 9}
  reclaim-before-its-own:
    queues:
      a: {cohortName: c, gpus: {f: 4}, preemption: {reclaimWithinCohort: Any, withinClusterQueue: LowerPriority}}
      b: {cohortName: c, gpus: {f: 2}}
    steps:
      - {job: a1, gpus: 2}
      - {job: b1, gpus: 2, priority: 5}
      - {job: b2, gpus: 2, priority: 5}
      - {job: a2, gpus: 2, priority: 1}
      - {job: a3, gpus: 2, priority: 9}
  preempt-while-borrowing:
    queues:
      a:
        cohortName: c
        gpus: {f: 0}
        preemption: {reclaimWithinCohort: Any, borrowWithinCohort: {policy: LowerPriority, maxPriorityThreshold: 1}}
      b: {cohortName: c, gpus: {f: 0}}
      s: {cohortName: c, gpus: {f: 6}}
    steps:
      - {job: b1, gpus: 3, priority: 5}
      - {job: b2, gpus: 3, priority: 1}
      - {job: a1, gpus: 3, priority: 9}
      - {job: a2, gpus: 3, priority: 9}
  reclaim-across-a-tree:
    cohorts: {left: {parentName: top, gpus: {f: 4}}, right: {parentName: top}}
    queues:
      a: {cohortName: left, gpus: {f: 0}, preemption: {reclaimWithinCohort: Any}}
      b: {cohortName: right, gpus: {f: 2}}
      d: {cohortName: right, gpus: {f: 2}}
    steps: [{job: d1, gpus: 2}, {job: b1, gpus: 3}, {job: b2, gpus: 3}, {job: a1, gpus: 3}, {job: a2, gpus: 1}, {job: a3, gpus: 1}]
  partial-admission:
    queues: {a: {gpus: {f: 7}}}
    steps:
      - {job: a1, gpus: 2, pods: 5, atLeast: 2}
      - {job: a2, gpus: 1, pods: 4, atLeast: 2}
      - {finish: a1}
      - {job: a3, gpus: 1, pods: 8, atLeast: 1}
  partial-admission-by-preempting:
    queues: {a: {gpus: {f: 6}, preemption: {withinClusterQueue: LowerPriority}}}
    steps: [{job: a1, gpus: 2, priority: 9}, {job: a2, gpus: 3}, {job: a3, gpus: 1, pods: 6, atLeast: 1, priority: 5}]
  holding-and-draining-a-cluster-queue:
    queues: {a: {gpus: {f: 8}}}
    steps:
      - {job: a1, gpus: 2}
      - {queue: a, spec: {stopPolicy: Hold}}
      - {job: a2, gpus: 2}
      - {queue: a, spec: {stopPolicy: HoldAndDrain}}
      - {queue: a, spec: {stopPolicy: None}}
  holding-and-draining-a-local-queue:
    queues: {a: {gpus: {f: 8}}}
    steps:
      - {job: a1, gpus: 2}
      - {localQueue: a, spec: {stopPolicy: Hold}}
      - {job: a2, gpus: 2}
      - {localQueue: a, spec: {stopPolicy: HoldAndDrain}}
      - {localQueue: a, spec: {stopPolicy: None}}
  deactivating-a-workload:
    queues: {a: {gpus: {f: 4}}}
    steps:
      - {job: a1, gpus: 4}
      - {job: a2, gpus: 4}
      - {workload: a1, spec: {active: false}}
      - {workload: a1, spec: {active: true}}
      - {finish: a2}
  changing-quota-and-cohort:
    queues: {a: {gpus: {f: 4}}, b: {cohortName: c, gpus: {f: 8}}}
    steps:
      - {job: a1, gpus: 4}
      - {queue: a, spec: {gpus: {f: 2}}}
      - {job: a2, gpus: 2}
      - {queue: a, spec: {gpus: {f: 6}}}
      - {job: a3, gpus: 6}
      - {queue: a, spec: {cohortName: c}}
  namespace-selector:
    queues: {a: {gpus: {f: 4}, namespaceSelector: {matchLabels: {team: other}}}}
    steps: [{job: a1, gpus: 1}, {job: z1, gpus: 1}, {queue: a, spec: {namespaceSelector: {matchLabels: null}}}]
  one-rack-required:
    racks: [[4, 4], [4, 4, 4]]
    queues: {a: {gpus: {racked: 40}}}
    steps:
      - {job: a1, gpus: 4, pods: 4, topology: {required: rack}}
      - {job: a2, gpus: 4, pods: 2, topology: {required: rack}}
      - {job: a3, gpus: 4, pods: 3, topology: {required: rack}}
      - {job: a4, gpus: 4, pods: 1, topology: {required: rack}}
      - {finish: a2}
  one-rack-preferred:
    racks: [[4, 4], [4, 4]]
    queues: {a: {gpus: {racked: 40}}}
    steps:
      - {job: a1, gpus: 4, pods: 3, topology: {preferred: rack}}
      - {job: a2, gpus: 2, pods: 3, topology: {preferred: rack}}
      - {job: a3, gpus: 2, pods: 2}
      - {job: a4, gpus: 1, topology: {required: row}}
  preempting-for-a-rack:
    racks: [[4, 4], [4]]
    queues: {a: {gpus: {racked: 40}, preemption: {withinClusterQueue: LowerPriority}}}
    steps:
      - {job: a1, gpus: 4, pods: 2, topology: {required: rack}}
      - {job: a2, gpus: 4, topology: {required: rack}}
      - {job: a3, gpus: 4, pods: 2, topology: {required: rack}, priority: 5}

fair:
  the-lower-share-goes-first:
    queues:
      a: {cohortName: c, gpus: {f: 0}}
      b: {cohortName: c, gpus: {f: 0}}
      s: {cohortName: c, gpus: {f: 8}}
    steps:
      - {job: a1, gpus: 4}
      - {job: b1, gpus: 2}
      - {job: s1, gpus: 2}
      - {job: a2, gpus: 2, priority: 9}
      - {job: b2, gpus: 2}
      - {finish: s1}
  weights-scale-the-share:
    queues:
      a: {cohortName: c, gpus: {f: 0}, fairSharing: {weight: 3}}
      b: {cohortName: c, gpus: {f: 0}}
      s: {cohortName: c, gpus: {f: 8}}
    steps: [{job: a1, gpus: 4}, {job: b1, gpus: 2}, {job: s1, gpus: 2}, {job: b2, gpus: 2}, {job: a2, gpus: 2}, {finish: s1}]
  preempting-down-to-an-equal-share:
    queues:
      a: {cohortName: c, gpus: {f: 0}, preemption: {reclaimWithinCohort: Any}}
      b: {cohortName: c, gpus: {f: 0}, preemption: {reclaimWithinCohort: Any}}
      s: {cohortName: c, gpus: {f: 8}}
    steps: [{job: a1, gpus: 4}, {job: a2, gpus: 2}, {job: a3, gpus: 2}, {job: b1, gpus: 2}, {job: b2, gpus: 2}, {job: b3, gpus: 2}]
  preempting-by-the-initial-share:
    queues:
      a: {cohortName: c, gpus: {f: 0}, preemption: {reclaimWithinCohort: Any}}
      b: {cohortName: c, gpus: {f: 0}, preemption: {reclaimWithinCohort: Any}}
      s: {cohortName: c, gpus: {f: 8}}
    steps: [{job: a1, gpus: 8}, {job: b1, gpus: 8}, {job: b2, gpus: 3}, {finish: b2}]
  the-highest-share-loses-first:
    queues:
      a: {cohortName: c, gpus: {f: 0}}
      b: {cohortName: c, gpus: {f: 0}}
      s: {cohortName: c, gpus: {f: 8}, preemption: {reclaimWithinCohort: Any}}
    steps: [{job: a1, gpus: 3}, {job: a2, gpus: 2}, {job: b1, gpus: 3}, {job: s1, gpus: 2}, {job: s2, gpus: 6}]
  weight-zero-yields-to-all:
    queues:
      a: {cohortName: c, gpus: {f: 0}, fairSharing: {weight: 0}, preemption: {reclaimWithinCohort: Any}}
      b: {cohortName: c, gpus: {f: 0}, preemption: {reclaimWithinCohort: Any}}
      s: {cohortName: c, gpus: {f: 8}}
    steps: [{job: a1, gpus: 1}, {job: b1, gpus: 6}, {job: b2, gpus: 2}, {job: a2, gpus: 1, priority: 9}]
  shares-are-compared-below-the-common-cohort:
    cohorts: {top: {gpus: {f: 8}}, left: {parentName: top}, right: {parentName: top}}
    queues:
      a: {cohortName: left, gpus: {f: 0}}
      b: {cohortName: left, gpus: {f: 0}}
      d: {cohortName: right, gpus: {f: 0}, preemption: {reclaimWithinCohort: Any}}
    steps: [{job: a1, gpus: 3}, {job: a2, gpus: 2}, {job: b1, gpus: 3}, {job: d1, gpus: 2}, {job: d2, gpus: 2}, {job: d3, gpus: 2}]
  priority-still-protects:
    queues:
      a: {cohortName: c, gpus: {f: 0}}
      b: {cohortName: c, gpus: {f: 0}, preemption: {reclaimWithinCohort: LowerPriority}}
      s: {cohortName: c, gpus: {f: 6}}
    steps: [{job: a1, gpus: 4, priority: 5}, {job: a2, gpus: 2, priority: 5}, {job: b1, gpus: 2, priority: 1}, {job: b2, gpus: 2, priority: 9}]
  a-blocked-strict-head-causes-no-eviction:
    queues:
      a: {cohortName: c, gpus: {f: 6}, queueingStrategy: StrictFIFO, fairSharing: {weight: 2}, preemption: {reclaimWithinCohort: LowerPriority}}
      b: {cohortName: c, gpus: {f: 4}, queueingStrategy: StrictFIFO, preemption: {withinClusterQueue: LowerPriority}}
      d: {cohortName: c, gpus: {f: 2}}
    steps:
      - {job: a1, gpus: 6, priority: 1}
      - {job: b1, gpus: 4, priority: 1}
      - {job: b2, gpus: 1}
      - {job: d1, gpus: 1}
      - {job: a2, gpus: 2, priority: 1}
      - {job: b3, gpus: 1, priority: 9}
