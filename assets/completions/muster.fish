# Completion of muster's commands and flags for fish.
function __muster_offers
    set -l typed (commandline --tokenize --current-process --cut-at-cursor)
    set -e typed[1]
    set -l begun (commandline --current-token --cut-at-cursor)
    muster completion offer -- $typed "$begun" 2>/dev/null
end
complete --command muster --arguments '(__muster_offers)'
complete --command muster --condition 'count (__muster_offers) >/dev/null' --no-files
