# Set-up that the scripts share: system packages, CMake builds and the Python environment.
# Source this file; the functions expect the repository's root as the working directory.
# shellcheck shell=bash

set -euo pipefail

root=$(dirname "$(dirname "$(realpath "${BASH_SOURCE[0]}")")")
jobs=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}
venv=$root/build/venv
python=$venv/bin/python

# Other versions format and diagnose differently.
llvm=14

# As in install_packages, a trailing ? marks a package that the work can do without.
# shellcheck disable=SC2034 # used by the scripts
{
    build_packages=(
        gcc libc6-dev cmake ninja-build pkg-config protobuf-c-compiler libprotobuf-c-dev
        libjansson-dev zlib1g-dev libzip-dev libcsv-dev libopenblas-openmp-dev libsleef-dev
        'libdnnl-dev?' 'libopenmpi-dev?' 'openmpi-bin?'
    )
    test_packages=(
        check python3-venv clang g++ make dpkg-dev file groff-base libopenmpi-dev openmpi-bin
        valgrind 'dataset-fashion-mnist?'
    )
    # Some distributions have the sanitizers' libraries within Clang's own packages.
    fuzz_packages=(python3-venv g++ clang llvm 'libclang-rt-dev?')
    lint_packages=(
        check python3-venv g++ shellcheck "clang-format-$llvm" "clang-tidy-$llvm" "libomp-$llvm-dev"
    )
}

# ---- Messages ----

notice() {
    printf '%s: %s\n' "${0##*/}" "$*" >&2
}

fail() {
    notice "$@"
    exit 1
}

# Prints the calling script's opening comment.
show_help() {
    sed -n '2,/^$/s/^# \?//p' "$0"
}

reject_argument() {
    notice "unexpected argument '$1'; see --help"
    exit 2
}

has_command() {
    command -v "$1" >/dev/null
}

# Prints a command in a form that can be pasted into a shell, then runs it.
show_and_run() {
    local word line='+'
    for word; do
        [[ $word =~ ^[[:alnum:]_./,:=-]+$ ]] || word=${word@Q}
        line+=" $word"
    done
    printf '%s\n' "$line" >&2
    "$@"
}

# ---- System packages ----

has_apt() {
    has_command apt-get && has_command dpkg-query
}

is_installed() {
    [[ $(dpkg-query --show --showformat '<${db:Status-Status}>' "$1" 2>/dev/null) == *'<installed>'* ]]
}

# True if apt's lists do not offer the package. Container images come without lists, and then
# nothing is known.
distribution_lacks() {
    [[ -n $(apt-get indextargets 'Identifier: Packages') ]] &&
        [[ $(LC_ALL=C apt-cache policy "$1") != *'Candidate: '[0-9]* ]]
}

can_become_root() {
    ((EUID == 0)) || { has_command sudo && sudo true; }
}

apt_as_root() {
    local command=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 "$@")
    ((EUID == 0)) || command=(sudo "${command[@]}")
    "${command[@]}"
}

# Sets the caller's array `missing` to those of the packages that remain to be installed.
find_missing_packages() {
    local package
    missing=()
    for package; do
        if is_installed "${package%\?}"; then
            continue
        elif [[ $package == *\? ]] && distribution_lacks "${package%\?}"; then
            notice "going on without ${package%\?}, which this distribution does not offer"
        else
            missing+=("$package")
        fi
    done
}

# Fails with a reason and a remedy, unless all the packages that follow are optional.
give_up_installing() {
    local reason=$1 package
    shift
    notice "$reason; as root, run: apt-get update && apt-get install ${*%\?}"
    for package; do
        [[ $package == *\? ]] || exit 1
    done
    notice "going on without ${*%\?}"
}

# Installs those of the Debian packages that are missing. A name that ends in ? is optional.
install_packages() {
    if ! has_apt; then
        notice "this system has no apt; going on, and assuming the equivalents of: ${*%\?}"
        return
    fi

    local missing
    find_missing_packages "$@"
    ((${#missing[@]} > 0)) || return 0
    notice "installing ${missing[*]%\?}"
    if ! can_become_root; then
        give_up_installing "that needs root or sudo" "${missing[@]}"
        return
    fi

    # One broken third-party source fails the update, yet the rest are usually good.
    apt_as_root update || notice "apt-get update failed; trying the lists at hand"
    find_missing_packages "${missing[@]}"
    ((${#missing[@]} > 0)) || return 0
    apt_as_root install --yes --no-install-recommends --no-remove "${missing[@]%\?}" ||
        give_up_installing "apt-get failed" "${missing[@]}"
}

# ---- CMake ----

# configure_project FOLDER BUILD_TYPE [CMAKE_OPTION...]. A configured folder keeps its generator.
configure_project() {
    local folder=$root/$1 type=$2
    shift 2
    local options=("-DCMAKE_BUILD_TYPE=$type" -DTW_PLUGIN_CPU=ON)
    if [[ -f $venv/installed/cuda.txt ]] && ! has_cuda_toolkit; then
        options+=("-DTW_CUDA_ROOT=$(pip_nvidia_folder)")
    fi
    options+=("$@")

    has_command cmake || fail "cmake is not installed"
    if [[ ! -f $folder/CMakeCache.txt ]]; then
        if has_command ninja; then
            options+=(-G Ninja)
        fi
    elif grep -q '^CMAKE_CONFIGURATION_TYPES:' "$folder/CMakeCache.txt"; then
        # A multi-configuration generator would add a subfolder to each of these.
        options+=("-DCMAKE_RUNTIME_OUTPUT_DIRECTORY_${type^^}=$folder/bin"
            "-DCMAKE_LIBRARY_OUTPUT_DIRECTORY_${type^^}=$folder/lib")
    fi
    cmake -S "$root" -B "$folder" --log-level=NOTICE "${options[@]}"
}

# The same, and builds everything.
build_project() {
    configure_project "$@"
    cmake --build "$root/$1" --config "$2" --parallel "$jobs"
}

# run_suites FOLDER BUILD_TYPE. Suites run side by side, so idle OpenMP threads must not spin.
run_suites() {
    OMP_WAIT_POLICY=passive ctest --test-dir "$root/$1" --build-config "$2" --parallel "$jobs" \
        --output-on-failure --no-tests=error
}

# ---- Python ----

# Few of the installed modules are ever imported, so each is compiled when it first is, and kept.
unset PYTHONDONTWRITEBYTECODE

# Prefers the distribution's interpreter, which is the one that python3-venv serves.
create_venv() {
    local interpreter=python3
    if has_apt; then
        interpreter=/usr/bin/python3
    fi
    "${PYTHON:-$interpreter}" -m venv --clear "$venv"
    mkdir "$venv/installed"
}

# Installs requirements/NAME.txt for each NAME into build/venv, unless it is there unchanged.
install_requirements() {
    if [[ ! -d $venv/installed ]] || ! "$python" -c 'import pip' 2>/dev/null; then
        create_venv
    fi

    local name
    for name; do
        if ! cmp -s "requirements/$name.txt" "$venv/installed/$name.txt"; then
            notice "installing requirements/$name.txt into build/venv"
            "$python" -m pip install --quiet --disable-pip-version-check --no-compile \
                --requirement "requirements/$name.txt"
            cp "requirements/$name.txt" "$venv/installed/"
        fi
    done
}

# ---- CUDA ----

has_file() {
    compgen -G "$1" >/dev/null
}

# True if a toolkit of CUDA 12 or 13 is where CMake looks, with cuDNN 9 and NCCL in it or on
# the system.
has_cuda_toolkit() {
    local toolkit
    for toolkit in ${CUDA_HOME:+"$CUDA_HOME"} ${CUDA_PATH:+"$CUDA_PATH"} /usr/local/cuda /opt/cuda; do
        [[ -f $toolkit/include/cuda.h ]] || continue
        [[ -f $toolkit/include/nvrtc.h && -f $toolkit/include/cublasLt.h ]] &&
            has_file "$toolkit/lib*/libnvrtc.so.1[23]" &&
            [[ -f $toolkit/include/nccl.h || -f /usr/include/nccl.h ]] &&
            grep -qs '^#define CUDNN_MAJOR 9$' {"$toolkit",/usr}/include/{,*/}cudnn_version.h
        return
    done
    return 1
}

pip_nvidia_folder() {
    "$python" -c 'import sysconfig; print(sysconfig.get_path("purelib") + "/nvidia")'
}

# Where there is no toolkit, installs NVIDIA's Python packages, which build_project then uses.
install_cuda() {
    has_cuda_toolkit || install_requirements cuda
}
