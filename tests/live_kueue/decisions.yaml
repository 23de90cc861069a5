classic:
  best-effort-passes-a-large-head:
  - a1 on f
  - a1 on f; a2 waits
  - a1 on f; a2 waits; a3 on f
  - a1 on f; a2 waits; a3 on f; a4 waits
  - a1 done; a2 on f; a3 on f; a4 waits
  - a1 done; a2 on f; a3 done; a4 on f
  strict-order-blocks-behind-its-head:
  - a1 on f
  - a1 on f; a2 waits
  - a1 on f; a2 waits; a3 waits
  - a1 on f; a2 waits; a3 waits; a4 on f
  - a1 done; a2 on f; a3 on f; a4 on f
  priority-goes-before-age:
  - a1 on f
  - a1 on f; a2 waits
  - a1 on f; a2 waits; a3 waits
  - a1 on f; a2 waits; a3 waits; a4 waits
  - a1 done; a2 waits; a3 on f; a4 waits
  - a1 done; a2 waits; a3 done; a4 on f
  - a1 done; a2 on f; a3 done; a4 done
  borrowing-up-to-a-limit:
  - a1 on f
  - a1 on f; a2 waits
  - a1 on f; a2 waits; a3 on f
  - a1 on f; a2 waits; a3 on f; b1 waits
  - a1 on f; a2 waits; a3 on f; a4 waits; b1 waits
  - a1 done; a2 on f; a3 on f; a4 waits; b1 on f
  lending-limit-keeps-the-rest:
  - a1 waits
  - a1 waits; a2 on f
  - a1 waits; a2 on f; b1 on f
  - a1 waits; a2 on f; b1 on f; b2 waits
  - a1 waits; a2 done; b1 on f; b2 on f
  cohort-tree-with-quota-of-its-own:
  - a1 on f
  - a1 on f; b1 on f
  - a1 on f; b1 on f; p1 on f
  - a1 on f; a2 waits; b1 on f; p1 on f
  - a1 on f; a2 waits; a3 waits; b1 on f; p1 on f
  - a1 on f; a2 waits; a3 waits; a4 on f; b1 on f; p1 on f
  - a1 on f; a2 waits; a3 waits; a4 on f; b1 done; p1 on f
  - a1 on f; a2 on f; a3 waits; a4 done; b1 done; p1 on f
  limits-on-a-cohort:
  - a1 waits
  - a1 waits; a2 on f
  - a1 waits; a2 on f; c1 waits
  - a1 waits; a2 on f; c1 waits; c2 on f
  - a1 waits; a2 on f; b1 waits; c1 waits; c2 on f
  - a1 waits; a2 on f; b1 waits; b2 on f; c1 waits; c2 on f
  the-one-within-its-quota-goes-first:
  - d1 on f
  - a1 waits; d1 on f
  - a1 waits; b1 waits; d1 on f
  - a1 waits; b1 on f; d1 done
  - a1 on f; b1 done; d1 done
  flavors-in-order:
  - a1 on first
  - a1 on first; a2 on second
  - a1 on first; a2 on second; a3 on first
  - a1 on first; a2 on second; a3 on first; a4 waits
  - a1 on first; a2 done; a3 on first; a4 on second
  flavors-by-selector-and-taint:
  - a1 on old
  - a1 on old; a2 on spot
  - a1 on old; a2 on spot; a3 on new
  - a1 on old; a2 on spot; a3 on new; a4 waits
  - a1 on old; a2 on spot; a3 on new; a4 waits; a5 on old
  two-resource-groups:
  - a1 on g1 on c2
  - a1 on g1 on c2; a2 on g2 on c1
  - a1 on g1 on c2; a2 on g2 on c1; a3 waits
  - a1 on g1 on c2; a2 on g2 on c1; a3 waits; b1 waits
  - a1 done; a2 on g2 on c1; a3 on g1 on c2; b1 waits
  borrow-before-the-next-flavor:
  - a1 on first
  - a1 on first; a2 on second
  - a1 on first; a2 on second; a3 on first
  next-flavor-before-borrowing:
  - a1 on second
  - a1 on second; a2 on first
  - a1 on second; a2 on first; a3 on second
  next-flavor-before-preempting:
  - a1 on first
  - a1 on first; a2 on second
  - a1 waits, 1 Preempted InClusterQueue; a2 on second; a3 on first
  preempt-before-the-next-flavor:
  - a1 on first
  - a1 on second, 1 Preempted; a2 on first
  - a1 waits, 2 Preempted InClusterQueue; a2 on first; a3 on second
  preemption-preferred-to-borrowing:
  - a1 on second
  - a1 on first, 1 Preempted; a2 on second
  lower-priority-and-newest-victims:
  - a1 on f
  - a1 on f; a2 on f
  - a1 on f; a2 on f; a3 on f
  - a1 on f; a2 waits, 1 Preempted InClusterQueue; a3 on f; a4 on f
  - a1 on f; a2 waits, 1 Preempted InClusterQueue; a3 on f; a4 on f; a5 waits
  - a1 waits, 1 Preempted InClusterQueue; a2 waits, 1 Preempted InClusterQueue; a3 waits, 1 Preempted InClusterQueue; a4 on f; a5 waits; a6 on f
  - a1 on f, 1 Preempted; a2 waits, 1 Preempted InClusterQueue; a3 on f, 1 Preempted; a4 on f; a5 waits; a6 done
  no-more-victims-than-needed:
  - a1 on f
  - a1 on f; a2 on f
  - a1 on f; a2 on f; a3 on f
  - a1 waits, 1 Preempted InClusterQueue; a2 on f; a3 on f; a4 on f
  - a1 waits, 1 Preempted InClusterQueue; a2 on f; a3 on f; a4 on f; a5 waits
  newer-of-equal-priority:
  - a1 on f
  - a1 on f; a2 waits
  - a1 on f; a2 waits; a3 on f
  - a1 done; a2 on f; a3 waits, 1 Preempted InClusterQueue
  - a1 done; a2 done; a3 on f, 1 Preempted
  reclaim-from-anyone:
  - b1 on f
  - b1 on f; b2 on f
  - b1 on f; b2 on f; b3 on f
  - a1 waits; b1 on f; b2 on f; b3 on f
  - a1 waits; a2 on f; b1 on f; b2 on f; b3 waits, 1 Preempted InCohortReclamation
  - a1 waits; a2 on f; a3 on f; b1 on f; b2 waits, 1 Preempted InCohortReclamation; b3 waits, 1 Preempted InCohortReclamation
  - a1 waits; a2 done; a3 on f; b1 on f; b2 on f, 1 Preempted; b3 waits, 1 Preempted InCohortReclamation
  reclaim-from-lower-priority:
  - b1 on f
  - b1 on f; b2 on f
  - a1 waits; b1 on f; b2 on f
  - a1 waits; a2 on f; b1 on f; b2 waits, 1 Preempted InCohortReclamation
  - a1 waits; a2 on f; a3 on f; b1 waits, 1 Preempted InCohortReclamation; b2 waits, 1 Preempted InCohortReclamation
  reclaim-before-its-own:
  - a1 on f
  - a1 on f; b1 on f
  - a1 on f; b1 on f; b2 on f
  - a1 on f; a2 on f; b1 on f; b2 waits, 1 Preempted InCohortReclamation
  - a1 waits, 1 Preempted InClusterQueue; a2 on f; a3 on f; b1 on f; b2 waits, 1 Preempted InCohortReclamation
  preempt-while-borrowing:
  - b1 on f
  - b1 on f; b2 on f
  - a1 on f; b1 on f; b2 waits, 1 Preempted InCohortReclaimWhileBorrowing
  - a1 on f; a2 waits; b1 on f; b2 waits, 1 Preempted InCohortReclaimWhileBorrowing
  reclaim-across-a-tree:
  - d1 on f
  - b1 on f; d1 on f
  - b1 on f; b2 on f; d1 on f
  - a1 on f; b1 on f; b2 waits, 1 Preempted InCohortReclamation; d1 on f
  - a1 on f; a2 on f; b1 waits, 1 Preempted InCohortReclamation; b2 waits, 1 Preempted InCohortReclamation; d1 on f
  - a1 on f; a2 on f; a3 on f; b1 waits, 1 Preempted InCohortReclamation; b2 waits, 1 Preempted InCohortReclamation; d1 on f
  partial-admission:
  - a1 x3 on f
  - a1 x3 on f; a2 waits
  - a1 done; a2 x4 on f
  - a1 done; a2 x4 on f; a3 x3 on f
  partial-admission-by-preempting:
  - a1 on f
  - a1 on f; a2 on f
  - a1 on f; a2 waits, 1 Preempted InClusterQueue; a3 x4 on f
  holding-and-draining-a-cluster-queue:
  - a1 on f
  - a1 on f
  - a1 on f; a2 waits
  - a1 waits, 1 ClusterQueueStopped; a2 waits
  - a1 on f, 1 ClusterQueueStopped; a2 on f
  holding-and-draining-a-local-queue:
  - a1 on f
  - a1 on f
  - a1 on f; a2 waits
  - a1 waits, 1 LocalQueueStopped; a2 waits
  - a1 on f, 1 LocalQueueStopped; a2 on f
  deactivating-a-workload:
  - a1 on f
  - a1 on f; a2 waits
  - a1 waits, 1 Deactivated; a2 on f
  - a1 waits, 1 Deactivated; a2 on f
  - a1 on f, 1 Deactivated; a2 done
  changing-quota-and-cohort:
  - a1 on f
  - a1 on f
  - a1 on f; a2 waits
  - a1 on f; a2 on f
  - a1 on f; a2 on f; a3 waits
  - a1 on f; a2 on f; a3 on f
  namespace-selector:
  - a1 waits
  - a1 waits; z1 waits
  - a1 on f; z1 waits
  one-rack-required:
  - a1 waits
  - a1 waits; a2 x2 on racked
  - a1 waits; a2 x2 on racked; a3 x3 on racked
  - a1 waits; a2 x2 on racked; a3 x3 on racked; a4 waits
  - a1 waits; a2 done; a3 x3 on racked; a4 on racked
  one-rack-preferred:
  - a1 x3 on racked
  - a1 x3 on racked; a2 waits
  - a1 x3 on racked; a2 waits; a3 x2 on racked
  - a1 x3 on racked; a2 waits; a3 x2 on racked; a4 waits
  preempting-for-a-rack:
  - a1 x2 on racked
  - a1 x2 on racked; a2 on racked
  - a1 waits, 1 Preempted InClusterQueue; a2 on racked; a3 x2 on racked
fair:
  the-lower-share-goes-first:
  - a1 on f
  - a1 on f; b1 on f
  - a1 on f; b1 on f; s1 on f
  - a1 on f; a2 waits; b1 on f; s1 on f
  - a1 on f; a2 waits; b1 on f; b2 waits; s1 on f
  - a1 on f; a2 waits; b1 on f; b2 on f; s1 done
  weights-scale-the-share:
  - a1 on f
  - a1 on f; b1 on f
  - a1 on f; b1 on f; s1 on f
  - a1 on f; b1 on f; b2 waits; s1 on f
  - a1 on f; a2 waits; b1 on f; b2 waits; s1 on f
  - a1 on f; a2 on f; b1 on f; b2 waits; s1 done
  preempting-down-to-an-equal-share:
  - a1 on f
  - a1 on f; a2 on f
  - a1 on f; a2 on f; a3 on f
  - a1 on f; a2 on f; a3 waits, 1 Preempted InCohortFairSharing; b1 on f
  - a1 on f; a2 waits, 1 Preempted InCohortFairSharing; a3 waits, 1 Preempted InCohortFairSharing; b1 on f; b2 on f
  - a1 on f; a2 waits, 1 Preempted InCohortFairSharing; a3 waits, 1 Preempted InCohortFairSharing; b1 on f; b2 on f; b3 waits
  preempting-by-the-initial-share:
  - a1 on f
  - a1 on f; b1 waits
  - a1 waits, 1 Preempted InCohortFairSharing; b1 waits; b2 on f
  - a1 on f, 1 Preempted; b1 waits; b2 done
  the-highest-share-loses-first:
  - a1 on f
  - a1 on f; a2 on f
  - a1 on f; a2 on f; b1 on f
  - a1 on f; a2 waits, 1 Preempted InCohortReclamation; b1 on f; s1 on f
  - a1 waits, 1 Preempted InCohortReclamation; a2 waits, 1 Preempted InCohortReclamation; b1 waits, 1 Preempted InCohortReclamation; s1 on f; s2 on f
  weight-zero-yields-to-all:
  - a1 on f
  - a1 on f; b1 on f
  - a1 waits, 1 Preempted InCohortFairSharing; b1 on f; b2 on f
  - a1 waits, 1 Preempted InCohortFairSharing; a2 waits; b1 on f; b2 on f
  shares-are-compared-below-the-common-cohort:
  - a1 on f
  - a1 on f; a2 on f
  - a1 on f; a2 on f; b1 on f
  - a1 on f; a2 waits, 1 Preempted InCohortFairSharing; b1 on f; d1 on f
  - a1 on f; a2 waits, 1 Preempted InCohortFairSharing; b1 waits, 1 Preempted InCohortFairSharing; d1 on f; d2 on f
  - a1 on f; a2 waits, 1 Preempted InCohortFairSharing; b1 waits, 1 Preempted InCohortFairSharing; d1 on f; d2 on f; d3 waits
  priority-still-protects:
  - a1 on f
  - a1 on f; a2 on f
  - a1 on f; a2 on f; b1 waits
  - a1 on f; a2 waits, 1 Preempted InCohortFairSharing; b1 waits; b2 on f
  a-blocked-strict-head-causes-no-eviction:
  - a1 on f
  - a1 on f; b1 on f
  - a1 on f; b1 on f; b2 on f
  - a1 on f; b1 on f; b2 on f; d1 on f
  - a1 on f; a2 waits; b1 on f; b2 on f; d1 on f
  - a1 on f; a2 waits; b1 on f; b2 on f; b3 waits; d1 on f
