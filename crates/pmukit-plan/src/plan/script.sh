#!/bin/sh
# Usage, as root: CPU=2 sh THIS-FILE COMMAND [ARGUMENT...]
# Runs COMMAND (by default, sleep 1) on that CPU (by default, 0) once for each pass, and prints what
# the CPU counted meanwhile. It does not check that the counters are free, and leaves them stopped
# rather than restored: `pmukit stat --backend msr` does both.
# It stops on a CPU that these codes are not for, unless ANY_CPU is set.
set -eu
cpu=${CPU:-0}
root=${SYSTEM_ROOT:-}
[ $# -gt 0 ] || set -- sleep 1
status=0
trap 'exit 130' INT TERM HUP

refuse() {
    [ -z "${ANY_CPU:-}" ] || return 0
    printf '%s; set ANY_CPU=1 to run it regardless\n' "$1" >&2
    exit 4
}

vendor=unknown family=0 model=0 stepping=0 here=
[ ! -r "$root/proc/cpuinfo" ] || while IFS=': 	' read -r first second third; do
    case $first/$here in
    processor/*) [ "$second" = "$cpu" ] && here=yes || here= ;;
    vendor_id/yes) vendor=$second ;;
    cpu/yes) [ "$second" != family ] || family=${third##*[!0-9]} ;;
    model/yes) [ "$second" = name ] || model=$second ;;
    stepping/yes) [ "$second" = unknown ] || stepping=$second ;;
    esac
done <"$root/proc/cpuinfo"

# VENDOR FAMILY FIRST-MODEL LAST-MODEL STEPPINGS
is_model() {
    [ "$vendor" = "$1" ] && [ $((family == $2 && model >= $3 && model <= $4 && $5 >> stepping & 1)) = 1 ]
}

# The kernel's name for a type of core
is_type() {
    [ -r "$root/sys/devices/$1/cpus" ] && IFS= read -r ranges <"$root/sys/devices/$1/cpus" || return 1
    while [ -n "$ranges" ]; do
        range=${ranges%%,*}
        [ $((cpu < ${range%-*} || cpu > ${range#*-})) = 1 ] || return 0
        ranges=${ranges#"$range"} && ranges=${ranges#,}
    done
    return 1
}

get() {
    rdmsr -p "$cpu" -u "$1"
}

seconds() {
    [ -r "$root/proc/uptime" ] && IFS=. read -r whole _ <"$root/proc/uptime" || whole=0
    echo "$whole"
}

# COUNT NAME WRAPPED
report() {
    if [ "$3" != 0 ]; then
        printf '%s\t%s\t%s\n' "$1" "$2" 'the run was long enough for its counter to wrap'
    else
        case $1 in
        -*) omit "$2" 'its terms add up to less than 0' ;;
        *) printf '%s\t%s\n' "$1" "$2" ;;
        esac
    fi
}

# NAME REASON
omit() {
    printf '%s\t%s\t%s\n' - "$1" "$2"
}

# COUNT EXPONENT
joules() {
    printf '%d.%06d' $(($1 >> $2)) $((($1 & (1 << $2) - 1) * 1000000 >> $2))
}
