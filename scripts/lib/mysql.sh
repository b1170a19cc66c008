# shellcheck shell=bash
# shellcheck disable=SC2154 # `servers` and `cache` come from servers.sh.
# Throwaway MySQL and MariaDB servers. Source scripts/lib/servers.sh first.

mysql_version=8.4
mysql_pids=()

# Settings that the connector must not depend on.
odd_settings=(
  '--sql-mode=ANSI,NO_BACKSLASH_ESCAPES,PAD_CHAR_TO_FULL_LENGTH,HIGH_NOT_PRECEDENCE'
  --default-time-zone=+05:45 --character-set-server=latin1 --collation-server=latin1_swedish_ci
  --max-allowed-packet=1M --lower-case-table-names=1 --default-storage-engine=MyISAM
  --innodb-default-row-format=compact --explicit-defaults-for-timestamp=OFF --autocommit=OFF
  --completion-type=RELEASE --transaction-isolation=SERIALIZABLE --max-sort-length=64 --max-join-size=1
  --server-id=1 --log-bin=binlog --sync-binlog=1 --binlog-format=STATEMENT
)
# These have no command-line option.
odd_globals='SET GLOBAL sql_safe_updates = 1, GLOBAL sql_select_limit = 1, GLOBAL sql_auto_is_null = 1;'

# Sets `mysql_bin`. Fails on a machine without micromamba, as Debian has no MySQL.
find_mysql() {
  local prefix=$cache/mysql-$mysql_version
  mysql_bin=$prefix/bin
  [ ! -x "$mysql_bin/mysqld" ] || return 0
  command -v micromamba >/dev/null || return
  echo "Installing MySQL $mysql_version into $prefix" >&2
  quietly micromamba create --yes --prefix "$prefix" --override-channels --channel conda-forge \
    "mysql-server=$mysql_version" "mysql-client=$mysql_version"
}

# run_mysql_server VARIABLE OPTION...: exports VARIABLE_URL and VARIABLE_CA, unless the first is set.
# The caller sets the commands `initialize`, `server` and `client`, and may set `startup_sql`.
run_mysql_server() {
  local variable=$1 url=$1_URL port password
  shift
  [ -z "${!url:-}" ] || return 0
  local dir=$servers/$variable
  mkdir "$dir"
  make_certificates "$dir"
  port=$(free_port)
  password=$(openssl rand -hex 12)
  local options=(--datadir="$dir/data" --tmpdir="$dir" "$@")
  # The programs may be where only root can read them, so the server gives up root itself.
  [ "$(id -u)" != 0 ] || options+=(--user=nobody)
  (umask 077 && cat >"$dir/init.sql") <<SQL
ALTER USER root@localhost IDENTIFIED BY '$password';
CREATE USER admin IDENTIFIED BY '$password';
GRANT ALL ON *.* TO admin WITH GRANT OPTION;
${startup_sql:-}
SQL
  hand_to_server "$dir"

  quietly "${initialize[@]}" "${options[@]}"
  "${server[@]}" "${options[@]}" --bind-address=127.0.0.1 --port="$port" --socket="$dir/socket" \
    --pid-file="$dir/pid" --init-file="$dir/init.sql" --skip-name-resolve --max-connections=500 \
    --ssl-ca="$dir/ca.crt" --ssl-cert="$dir/server.crt" --ssl-key="$dir/server.key" >"$dir/log" 2>&1 &
  local pid=$!
  [ ${#mysql_pids[@]} -gt 0 ] || stoppers+=(stop_mysql_servers)
  mysql_pids+=("$pid")
  until MYSQL_PWD=$password "$client" --no-defaults -h 127.0.0.1 -P "$port" -u admin -e 'DO 1' 2>/dev/null; do
    kill -0 "$pid" 2>/dev/null || die "${server[0]} did not start: $(cat "$dir/log")"
    sleep 0.2
  done
  export "${variable}_URL=mysql://admin:$password@127.0.0.1:$port" "${variable}_CA=$dir/ca.crt"
}

# start_mysql VARIABLE OPTION...: call find_mysql first.
start_mysql() {
  local server=("${mysql_bin:-}/mysqld" --no-defaults --mysqlx=OFF --secure-file-priv=NULL) client=${mysql_bin:-}/mysql
  local initialize=("${server[@]}" --initialize-insecure)
  run_mysql_server "$@"
}

# start_mariadb VARIABLE OPTION...
start_mariadb() {
  local url=$1_URL PATH=$PATH:/usr/sbin
  [ -z "${!url:-}" ] || return 0
  need mariadbd mariadb-server-core
  need mariadb mariadb-client-core
  local server=(mariadbd --no-defaults) client=mariadb initialize=(install_mariadb)
  run_mysql_server "$@"
}

# The installer's own SQL depends on the default settings, so it gets only the options that place its files.
install_mariadb() {
  local option kept=()
  for option; do
    [[ ! $option =~ ^--(datadir|tmpdir|user)= ]] || kept+=("$option")
  done
  mariadb-install-db --no-defaults --skip-test-db "${kept[@]}"
}

# For the tests, which make thousands of tables and never crash a server. Leaves out MySQL if it cannot be had.
start_mysql_test_servers() {
  local mariadb=(--innodb-flush-method=nosync --debug-no-sync --skip-sync-frm)
  local mysql=(--innodb-flush-method=nosync --innodb-doublewrite=OFF --performance-schema=OFF)
  start_mariadb TEST_MARIADB "${mariadb[@]}"
  startup_sql=$odd_globals start_mariadb TEST_ODD_MARIADB "${mariadb[@]}" "${odd_settings[@]}" --innodb-force-primary-key
  if { [ -n "${TEST_MYSQL_URL:-}" ] && [ -n "${TEST_ODD_MYSQL_URL:-}" ]; } || find_mysql; then
    start_mysql TEST_MYSQL "${mysql[@]}" --skip-log-bin
    startup_sql=$odd_globals start_mysql TEST_ODD_MYSQL "${mysql[@]}" "${odd_settings[@]}" --sql-require-primary-key
  fi
}

stop_mysql_servers() {
  kill -KILL "${mysql_pids[@]}"
  wait "${mysql_pids[@]}" 2>/dev/null
}
