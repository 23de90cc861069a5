# From the results of live.sh to its figures, each with its target. Ratios are taken within a round.

def spread:
  sort | if length == 0 then null
         else {median: ((.[(length - 1) / 2 | floor] + .[length / 2 | floor]) / 2), least: first, most: last} end;

# Three digits, or a whole number.
def digits: if . == 0 then 0 else pow(10; [2 - (log10 | floor), 0] | max) as $scale | . * $scale | round / $scale end;
def shown: "\(.median | digits)" + if .least == .most then "" else " (\(.least | digits) to \(.most | digits))" end;

def perPod(seconds; $scale): if seconds and .podsScheduled > 0 then seconds * $scale / .podsScheduled else null end;

# muster's value over that of the peer with the highest. A peer that ran out of time counts with what it had reached.
def figure($scenario; $name; value; $peers; $target; reached):
  map(select(.scenario.name == $scenario)) | select(length > 0)
  | map({scheduler, round, status, value: value}) as $runs
  | ($runs | map(select(.scheduler | IN($peers[])))) as $theirs
  | ($runs | map(select(.scheduler == "muster"))) as $ours
  | ([$ours[] | . as $run | ($theirs | map(select(.round == $run.round) | .value) | max) as $best
      | select(.value and $best > 0) | .value / $best] | spread) as $ratio
  | {scenario: $scenario, figure: $name, against: ($theirs | map(.scheduler) | unique), target: $target, ratio: $ratio,
     values: ($runs | map(select(.value)) | group_by(.scheduler)
              | map({key: first.scheduler, value: (map(.value) | spread)}) | from_entries),
     incomplete: ($runs | map(select(.status != "passed") | .scheduler) | unique)}
  | .verdict = if any(.incomplete[]; . == "muster") then "MISSED"
               elif $theirs == [] then "SKIPPED"
               elif $ratio and ($ratio.median | reached) then "met"
               else "MISSED" end
  | .line = "\(.verdict + "       " | .[:8])\($scenario), \($name): "
    + ([("muster", $peers[]) as $who | .values[$who] | select(.) | "\($who) \(shown)"] | join(", "))
    + "; ratio \($ratio | if . then shown else "unknown" end), target \($target)"
    + if .incomplete == [] then "" else "; did not finish: \(.incomplete | join(", "))" end;

def events:
  map(select(.scheduler == "muster")) | select(length > 0)
  | {figure: "Scheduled events", written: (map(.podsWithEvent) | add), pods: (map(.podsScheduled) | add)}
  | .verdict = if .written == .pods then "met" else "MISSED" end
  | .line = "\(.verdict + "       " | .[:8])\(.figure): \(.written) for the \(.pods) pods that muster bound, target all";

["kube-scheduler"] as $kube
| [figure("backlog"; "pods a second"; .podsPerSecond; ["ceiling"]; "at least 0.9"; . >= 0.9),
   figure("backlog"; "pods a second"; .podsPerSecond; $kube; "at least 5"; . >= 5),
   figure("backlog"; "CPU per pod, ms"; perPod(.cpuSeconds; 1e3); $kube; "at most 0.1"; . <= 0.1),
   figure("backlog"; "peak memory, MiB"; .peakMemoryMib; $kube; "at most 0.2"; . <= 0.2),
   figure("backlog"; "decision time per pod, µs"; perPod(.decisionSeconds; 1e6); $kube; "at most 0.01"; . <= 0.01),
   figure("steady"; "create to bound p99, ms"; .latencies | map(select(.metric == "create_to_schedule")) | first.p99;
          $kube; "below 1"; . < 1),
   figure("gangs-of-8"; "pods a second"; .podsPerSecond; ["kai", "volcano"]; "at least 3"; . >= 3),
   figure("gangs-of-512"; "pods a second"; .podsPerSecond; ["kai", "volcano"]; "at least 3"; . >= 3),
   events]
