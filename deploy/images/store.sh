# shellcheck shell=bash
# What the scripts that make images share: a directory of images, and how a new one gets into it.
export PATH=/usr/sbin:/usr/bin:/sbin:/bin LC_ALL=C.UTF-8
umask 022

readonly suite=trixie keyring=/usr/share/keyrings/debian-archive-keyring.gpg
readonly mirror=${BOTHY_DEBIAN_MIRROR:-http://deb.debian.org/debian}
# shellcheck disable=SC2034 # For those scripts.
readonly sources=(
    "deb [signed-by=$keyring] $mirror $suite"{,-updates}" main"
    "deb [signed-by=$keyring] $mirror-security $suite-security main"
)

fail() {
    echo "bothy: $*" >&2
    exit 1
}

digest() { sha256sum | cut -d' ' -f1; }

# use_store [IMAGE_DIR]
use_store() {
    ((EUID == 0)) || fail "only root can make an image; run this with sudo"
    store=$(realpath --canonicalize-missing "${1:-/var/lib/bothy-images}")
    draft=$store/draft
}

# is_current NAME RECIPE
is_current() { [[ -f $store/names/$1 && -f $store/recipes/$1 && $(<"$store/recipes/$1") == "$2" ]]; }

# begin_draft NAME RECIPE: ends the script instead, if that recipe made the image that is there.
begin_draft() {
    if is_current "$@"; then exit 0; fi
    mkdir -p "$store"
    chmod 0700 "$store" # Layers hold setuid programs, which no user of this machine may reach.
    mkdir -p "$store"/{layers,manifests,names,recipes}
    exec 9>"$store/lock"
    flock --wait 3600 9 || fail "another build has held $store/lock for an hour; end it and try again"
    if is_current "$@"; then exit 0; fi
    trap 'rm -rf --one-file-system "$draft"' EXIT
    rm -rf --one-file-system "$draft"
    mkdir "$draft"
    # The build ignores this machine's apt settings, but needs its way to the mirror.
    apt-config dump | sed -nE '/^Acquire::(https?::Proxy|Check-Date|Check-Valid-Until)/Ip' >"$draft/apt.conf"
    echo 'Acquire::Retries "3";' >>"$draft/apt.conf"
    echo "Making the $1 image from Debian 13's packages. This takes a minute or two." >&2
}

# keep_layer HEX: it is the draft's root.
keep_layer() {
    sync --file-system "$draft"
    [[ -d $store/layers/$1 ]] || mv "$draft/root" "$store/layers/$1"
}

# publish NAME WORKDIR HEX...: the name is written last, after a sync, so that it never leads to half an image.
publish() {
    local layers manifest
    layers=$(printf ',"sha256:%s"' "${@:3}")
    printf '{"version":1,"layers":[%s],"env":["PATH=%s","LANG=C.UTF-8"],"user":"user","workdir":"%s"}' "${layers#,}" \
        /home/user/.local/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin "$2" >"$draft/manifest"
    manifest=$(digest <"$draft/manifest")
    echo "sha256:$manifest" >"$draft/name"
    sync "$draft"/{manifest,name}
    mv "$draft/manifest" "$store/manifests/$manifest.json"
    sync "$store"/{layers,manifests}
    mv "$draft/name" "$store/names/$1"
    sync "$store/names"
}

# finish_draft NAME RECIPE
finish_draft() { echo "$2" >"$store/recipes/$1"; }
