# shellcheck shell=sh
# Runs in a container: serves one SSH connection on the standard streams, for the public key in $1.
set -e
sshd=$(PATH=$PATH:/usr/sbin:/usr/local/sbin command -v sshd) || {
  echo "muster: this container has no sshd. Add openssh-server to its image, or use muster workload exec." >&2
  exit 1
}
folder=$(mktemp -d)
trap 'trap "" HUP; rm -rf "$folder"' EXIT
trap exit HUP INT TERM
printf '%s\n' "$1" >"$folder/authorized_keys"
ssh-keygen -q -t ed25519 -N '' -f "$folder/host_key" </dev/null
[ "$(id -u)" != 0 ] || mkdir -p /run/sshd

# sshd clears the environment, and a session should have the container's.
(unset TERM PWD OLDPWD SHLVL && export -p) >"$folder/session"
cat >>"$folder/session" <<'END'
[ -z "$SSH_ORIGINAL_COMMAND" ] || exec "${SHELL:-/bin/sh}" -c "$SSH_ORIGINAL_COMMAND"
exec "${SHELL:-/bin/sh}"
END

cat >"$folder/config" <<END
HostKey $folder/host_key
AuthorizedKeysFile $folder/authorized_keys
AuthenticationMethods publickey
StrictModes no
PermitUserRC no
LogLevel ERROR
ForceCommand sh $folder/session
END
for sftp in /usr/lib/openssh/sftp-server /usr/libexec/openssh/sftp-server /usr/lib/ssh/sftp-server; do
  if [ -x "$sftp" ]; then
    echo "Subsystem sftp $sftp" >>"$folder/config"
    break
  fi
done
"$sshd" -i -e -f "$folder/config"
