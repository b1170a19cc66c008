//! Apache Doris, or its emulator.

use serde_json::{Value, json};
use sqlx::ConnectOptions;
use sqlx::mysql::MySqlConnectOptions;

use super::mysql_client::MysqlClient;
use super::{Connection, Database, Facts, Numbers, Table, literal, unique_name};
use crate::support::{Kind, required_env};

pub struct Doris {
    admin: MySqlConnectOptions,
    http_port: u16,
    backends: Vec<String>,
    schema: String,
}

impl Doris {
    /// `server` starts the names of its variables.
    pub fn open(server: &str) -> Self {
        let admin: MySqlConnectOptions = required_env(&format!("{server}_URL")).parse().expect("a MySQL URL");
        let backends = std::env::var(format!("{server}_BACKENDS")).unwrap_or_default();
        let database = Self {
            admin: admin.pipes_as_concat(false).no_engine_substitution(false).timezone(None).set_names(false),
            http_port: required_env(&format!("{server}_HTTP_PORT")).parse().expect("a port"),
            backends: backends.split_terminator(',').map(str::to_owned).collect(),
            schema: unique_name(),
        };
        database.connect().execute(&format!("CREATE DATABASE {}", database.schema));
        database
    }
}

impl Drop for Doris {
    /// Removes the databases whose names start with this one's.
    fn drop(&mut self) {
        let Ok(mut client) = MysqlClient::connect(&self.admin) else { return };
        let names = client.try_query("SHOW DATABASES").into_iter().flatten().flatten().flatten();
        for name in names.filter(|name| name.starts_with(&self.schema)) {
            if let Err(error) = client.try_execute(&format!("DROP DATABASE {}", self.quote(&name))) {
                eprintln!("{error:#} while dropping {name}");
            }
        }
    }
}

impl Database for Doris {
    fn dialect(&self) -> &'static str {
        "doris"
    }

    fn facts(&self) -> Facts {
        Facts {
            stores_nul: true,
            stores_distant_years: false,
            stores_infinite_dates: false,
            numbers: Numbers::Decimal { whole: 29, scale: 9 },
            exact_json_numbers: false,
            text_bytes: 1 << 20,
        }
    }

    fn config(&self) -> Value {
        json!({
            "dialect": self.dialect(),
            "host": self.admin.get_host(),
            "httpport": self.http_port,
            "queryport": self.admin.get_port(),
            "database": self.schema,
            "username": self.admin.get_username(),
            "password": self.admin.to_url_lossy().password().unwrap_or_default(),
            "backends": self.backends,
            "replication_num": 1,
            // A full buffer ends no load, so this does where a test fills the buffer to get a STATE back.
            "max_load_mib": 1,
        })
    }

    fn connect(&self) -> Box<dyn Connection> {
        let mut client = MysqlClient::connect(&self.admin).expect("Doris accepts its URL");
        client.execute("SET time_zone = '+00:00', enable_unicode_name_support = true");
        Box::new(client)
    }

    fn schema(&self) -> String {
        self.schema.clone()
    }

    fn locate(&self, namespace: Option<&str>, stream: &str) -> Table {
        let spell = |name: &str| match name.strip_prefix('_') {
            Some(rest) if rest.starts_with("airbyte_") => rest.to_owned(),
            Some(rest) => format!("t_{rest}"),
            None => name.to_owned(),
        };
        Table { schema: namespace.map_or(self.schema(), spell), name: spell(stream) }
    }

    /// Takes off the underscore that `tables_query` adds, as `locate` does.
    fn qualified(&self, table: &Table) -> String {
        format!("{}.{}", self.quote(&table.schema), self.quote(table.name.trim_start_matches('_')))
    }

    fn quote(&self, name: &str) -> String {
        format!("`{}`", name.replace('`', "``"))
    }

    fn table_options(&self, key: &str) -> String {
        format!("UNIQUE KEY ({key}) DISTRIBUTED BY HASH ({key}) BUCKETS 1 PROPERTIES ('replication_num' = '1')")
    }

    /// The connector's own tables get the underscore that they have elsewhere, and that `locate` takes off again.
    fn tables_query(&self, schema: &str) -> String {
        format!(
            "SELECT if(substr(table_name, 1, 8) = 'airbyte_', concat('_', table_name), table_name) \
             FROM information_schema.tables WHERE table_schema = {} AND table_type = 'BASE TABLE'",
            literal(schema)
        )
    }

    /// Versions differ in how they spell a type.
    fn columns_query(&self, table: &Table) -> String {
        format!(
            "SELECT column_name, replace(regexp_replace(column_type, 'v[23]|[(](20|11)[)]', ''), ' ', '') \
             FROM information_schema.columns WHERE table_schema = {} AND table_name = {} ORDER BY ordinal_position",
            literal(&table.schema),
            literal(table.name.trim_start_matches('_'))
        )
    }

    fn sql_type(&self, kind: Kind) -> &'static str {
        match kind {
            Kind::Boolean => "tinyint(1)",
            Kind::Integer => "bigint",
            Kind::Number => "decimal(38,9)",
            Kind::Text | Kind::Time | Kind::TimeTz => "string",
            Kind::Date => "date",
            Kind::Timestamp | Kind::TimestampTz => "datetime(6)",
            Kind::Object | Kind::Array | Kind::Json => "json",
        }
    }

    fn kind_of(&self, sql_type: &str, declared: Option<Kind>) -> Kind {
        let fitting = declared.into_iter().chain(Kind::ALL).find(|&kind| self.sql_type(kind) == sql_type);
        fitting.unwrap_or(if sql_type.contains("char") { Kind::Text } else { Kind::Number })
    }

    fn lock_statements(&self, _: &Table) -> String {
        unreachable!("Doris has no locks, so no test that needs them runs on it")
    }
}
