# Ends a command and everything that it started, even if cudascope itself is killed.
#
# It reads the command's session id from stdin, then waits for stdin to close. It finds processes
# by session, because ninja gives each compiler its own process group, and it follows children
# into the sessions that they start.
#
# The signals go in this order:
#   SIGINT   to nvcc, which leaves its temporary files behind on any other signal
#   SIGTERM  so that make deletes its half-written files
#   SIGKILL  for whatever is left

if read -r sessions; then
    read -r _
else
    # cudascope was killed before it could send the id. Find the command by its stderr, which is the
    # same pipe as our stdout.
    for folder in /proc/[0-9]*; do
        [ "$folder/fd/2" -ef /proc/$$/fd/1 ] && read -r line < "$folder/stat" || continue
        set -- ${line##*) }
        sessions="$sessions $4"
    done
    [ -n "$sessions" ] || exit
fi
has() { case " $1 " in *" $2 "*) ;; *) return 1 ;; esac; }
find_groups() {
    groups= compiling=
    for file in /proc/[0-9]*/stat; do
        read -r line < "$file" || continue
        set -- ${line##*) }  # state, parent, group, session
        [ "$1" = Z ] && continue
        if ! has "$sessions" "$4"; then
            has "$members" "$2" || continue
            sessions="$sessions $4"
        fi
        has "$members" "${line%% *}" || members="$members ${line%% *}"
        has "$groups" "-$3" || groups="$groups -$3"
        case $line in *" (nvcc) "*) compiling="$compiling -$3" ;; esac
    done
    [ -n "$groups" ]
}
find_groups && find_groups || exit  # twice, since a child may be listed before its parent
[ -n "$compiling" ] && kill -s INT -- $compiling
for pause in 0.02 0.1 0.4; do
    [ -n "$compiling" ] || break
    sleep $pause
    find_groups || exit
done
kill -s TERM -- $groups
for pause in 0.01 0.04 0.15 0.3 0.5 1; do
    sleep $pause
    find_groups || exit
done
kill -s KILL -- $groups
sleep 0.05
find_groups && kill -s KILL -- $groups
