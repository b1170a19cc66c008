# shellcheck shell=bash
# The emulator of Apache Doris. Source scripts/lib/servers.sh first.

# Its scripted faults are needed even where TEST_DORIS_URL leads the other tests to a real server.
start_doris() {
  [ -n "${TEST_DORIS_EMULATOR_URL:-}" ] || start_doris_emulator
  if [ -z "${TEST_DORIS_URL:-}" ]; then
    export TEST_DORIS_URL=$TEST_DORIS_EMULATOR_URL TEST_DORIS_HTTP_PORT=$TEST_DORIS_EMULATOR_HTTP_PORT
  fi
}

# shellcheck disable=SC2154 # `servers` and `venv` come from servers.sh.
start_doris_emulator() {
  local dir=$servers/doris password query_port http_port
  python_env doris
  need openssl openssl
  password=$(openssl rand -hex 12)
  mkdir "$dir"
  mkfifo "$dir/ports"
  DORIS_PASSWORD=$password "$venv/bin/python" -B integration_tests/doris/emulator/server.py >"$dir/ports" 2>"$dir/log" &
  doris_pid=$!
  stoppers+=(stop_doris)
  read -r query_port http_port <"$dir/ports" || die "The emulator of Doris did not start: $(cat "$dir/log")"
  export TEST_DORIS_EMULATOR_URL=mysql://root:$password@127.0.0.1:$query_port TEST_DORIS_EMULATOR_HTTP_PORT=$http_port
}

stop_doris() {
  kill "$doris_pid"
}
