#!/usr/bin/env bash
# A real S3 server for the tests: SeaweedFS, on loopback only.
#
#   server.sh start DIR   starts it with its data in DIR, and leaves its URL in DIR/endpoint
#   server.sh stop DIR    ends it
#
# It needs `weed` (conda-forge's seaweedfs) and curl. The bucket is `waymark`. The key `writer` may
# do anything there, and `reader` only read; each one's secret is its name and `-secret-for-tests`.
set -euo pipefail

fail() {
    echo "$0: $*" >&2
    exit 1
}

[[ $# -eq 2 && ($1 == start || $1 == stop) ]] || fail "usage: $0 start|stop DIR"
dir=$2

# A process id that has since gone to another program is left alone.
running() {
    [[ -f $dir/pid && $(ps -o stat=,comm= -p "$(cat "$dir/pid")") == [^Z]*weed ]]
}

stop() {
    # Its data is thrown away, so it need not be given the time to close in good order.
    if running; then kill -KILL "$(cat "$dir/pid")"; fi
    while running; do sleep 0.1; done
    if [[ -f $dir/port ]]; then
        # No flag moves these sockets.
        for step in 1 3 5 7; do rm -f /tmp/seaweedfs-*-grpc-$(($(cat "$dir/port") + step)).sock; done
    fi
    rm -rf "$dir/port" "$dir/pid" "$dir/endpoint" "$dir/seaweed"
}

identity() {
    printf '{"name": "%s", "actions": [%s], ' "$1" "$2"
    printf '"credentials": [{"accessKey": "%s", "secretKey": "%s-secret-for-tests"}]}' "$1" "$1"
}

put() {
    curl --silent --fail --output /dev/null --max-time 20 --noproxy '*' --request PUT \
        --aws-sigv4 aws:amz:us-east-1:s3 --user writer:writer-secret-for-tests \
        --header 'x-amz-content-sha256: UNSIGNED-PAYLOAD' "$@"
}

# Starts it on the eight ports from $1 on. It ends by itself if one of them is taken.
launch() {
    local port=$1
    mkdir -p "$dir/seaweed"
    (
        cd "$dir/seaweed"
        exec weed server -dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false \
            -master.peers=none -master.volumeSizeLimitMB=256 -volume.max=64 \
            -volume.minFreeSpace=100MiB -master.port="$port" -master.port.grpc=$((port + 1)) \
            -volume.port=$((port + 2)) -volume.port.grpc=$((port + 3)) \
            -filer -filer.port=$((port + 4)) -filer.port.grpc=$((port + 5)) \
            -filer.localSocket=filer.sock -s3 -s3.port=$((port + 6)) -s3.port.grpc=$((port + 7)) \
            -s3.port.iceberg=0 -s3.localSocket=s3.sock -s3.config=../identities.json
    ) </dev/null >"$dir/log" 2>&1 &
    echo $! >"$dir/pid"
    local url=http://127.0.0.1:$((port + 6)) until=$((SECONDS + 120))
    while kill -0 $! 2>/dev/null && ((SECONDS < until)); do
        sleep 0.5
        # Nothing is sent until this server has said that the port is its own.
        grep -q 'Start Seaweed S3 API Server' "$dir/log" || continue
        put "$url/waymark" || true
        if put --data ready "$url/waymark/ready"; then
            echo "$port" >"$dir/port"
            echo "$url" >"$dir/endpoint"
            return
        fi
    done
    stop
    return 1
}

stop
[[ $1 == start ]] || exit 0
command -v weed >/dev/null || fail "weed is not on PATH; install seaweedfs from conda-forge"
mkdir -p "$dir"
echo "{\"identities\": [$(identity writer '"Admin", "Read", "List", "Write"')," \
    "$(identity reader '"Read", "List"')]}" >"$dir/identities.json"
for _ in 1 2 3; do
    # Below the ports that the system hands out by itself.
    if launch $((20000 + RANDOM % 1000 * 8)); then exit 0; fi
done
tail -n 20 "$dir/log" >&2
fail "the server did not start; its log is $dir/log"
