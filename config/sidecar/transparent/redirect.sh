#!/bin/sh
# Sends the TCP connections that this network namespace opens, over IPv4 and IPv6, to the gateway.
# Members come and go while the pod runs, so the gateway picks them out and passes the rest on.
# Never run it on a node or in a hostNetwork pod: it would redirect the whole machine.
set -euf

: "${GATEWAY_UID:?must be the user id that the gateway runs as}"
: "${GATEWAY_PORT:?must be the port of its transparent listener}"

skipped=$(
  IFS=', '
  for port in ${SKIP_PORTS:-}; do
    echo "tcp dport $port return"
  done
  for address in ${SKIP_ADDRESSES:-}; do
    case $address in
      *:*) echo "ip6 daddr $address return" ;;
      *) echo "ip daddr $address return" ;;
    esac
  done
)

# One transaction, which replaces the table if the init container has run before.
nft -f - <<RULES
add table inet skewgate
delete table inet skewgate
table inet skewgate {
  chain outgoing {
    type nat hook output priority -100
    oifname "lo" return
    meta skuid $GATEWAY_UID return
    $skipped
    meta l4proto tcp redirect to :$GATEWAY_PORT
  }
  chain incoming {
    type filter hook input priority 0
    iifname != "lo" tcp dport $GATEWAY_PORT reject with tcp reset
  }
}
RULES
echo "TCP is redirected to port $GATEWAY_PORT, except for user $GATEWAY_UID"
