# shellcheck shell=bash disable=SC2154,SC2016
# Runs a SkyPilot task on one node. The variables `setup` and `run` hold its two scripts.

# Rank 0 waits for a line "RANK ADDRESS" from every rank, and answers each with all the addresses in order. bash cannot
# listen, and every image of Debian or Ubuntu has perl.
host_meeting() {
  perl -MIO::Socket::IP -e '
    my $server = IO::Socket::IP->new(LocalHost => $ENV{MUSTER_POD_IP}, LocalPort => $ARGV[0], Listen => 4096,
                                     ReuseAddr => 1) or die "muster: cannot listen for the other nodes: $@\n";
    my %addresses = (0 => $ENV{MUSTER_POD_IP});
    my @peers;
    while (keys %addresses < $ENV{NNODES}) {
      my $peer = $server->accept or die "muster: cannot meet the other nodes: $!\n";
      next unless <$peer> =~ /^(\d+) (\S+)$/ && $1 < $ENV{NNODES};
      $addresses{$1} = $2;
      push @peers, $peer;
    }
    $SIG{PIPE} = "IGNORE";
    print $_ map { "$addresses{$_}\n" } 0 .. $ENV{NNODES} - 1 for @peers, \*STDOUT;
  ' "$1"
}

join_meeting() {
  local addresses
  until addresses=$({ echo "$NODE_RANK $MUSTER_POD_IP" >&3 && cat <&3; } 2>/dev/null 3<>"/dev/tcp/$MASTER_ADDR/$1") &&
    [[ $addresses ]]; do sleep 0.5; done
  echo "$addresses"
}

# Returns once every rank has called it with that port, and prints their addresses.
meet() {
  if ((NNODES == 1)); then
    echo "$MUSTER_POD_IP"
  elif ((NODE_RANK == 0)); then
    host_meeting "$1"
  else
    join_meeting "$1"
  fi
}

[[ $PWD != /workdir || -e ~/sky_workdir ]] || ln -s /workdir ~/sky_workdir 2>/dev/null
SKYPILOT_NODE_IPS=$(meet 29398) || exit
export SKYPILOT_NODE_IPS SKYPILOT_NUM_GPUS_PER_NODE=$GPUS_PER_NODE
if [[ $setup ]]; then
  SKYPILOT_SETUP_NODE_RANK=$NODE_RANK SKYPILOT_SETUP_NODE_IPS=$SKYPILOT_NODE_IPS \
    SKYPILOT_SETUP_NUM_GPUS_PER_NODE=$GPUS_PER_NODE bash -c -- "$setup" || exit
  meet 29399 >/dev/null || exit
fi
exec bash -c -- "$run"
