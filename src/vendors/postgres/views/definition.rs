//! Reads a view as the statements that make it again.

use crate::store::error::{Class, DbError, DbResult};
use crate::store::sql::{Dialect, Session};

/// Defines `v`, the view, with its quoted `name`.
fn with_view(dialect: &dyn Dialect, name: &str) -> String {
    let name = dialect.literal(name);
    format!("WITH v AS (SELECT c.*, {name}::text AS name FROM pg_class c WHERE c.oid = {name}::regclass)")
}

const GRANTEE: &str = "CASE g.grantee WHEN 0 THEN 'PUBLIC' ELSE g.grantee::regrole::text END";

/// The query and its options, what is attached to it, and last its owner.
const PARTS: &str = "SELECT statement FROM v, LATERAL (\
    SELECT 0, format('CREATE VIEW %s %s AS %s', v.name, \
      (SELECT 'WITH (' || string_agg(format('%I = %L', option_name, option_value), ', ') || ')' \
       FROM pg_options_to_table(v.reloptions)), pg_get_viewdef(v.oid)) \
    UNION ALL SELECT 1, format('ALTER VIEW %s ALTER %I SET DEFAULT %s', v.name, a.attname, pg_get_expr(d.adbin, v.oid)) \
      FROM pg_attrdef d JOIN pg_attribute a ON (a.attrelid, a.attnum) = (d.adrelid, d.adnum) WHERE d.adrelid = v.oid \
    UNION ALL SELECT 1, pg_get_triggerdef(t.oid) FROM pg_trigger t WHERE t.tgrelid = v.oid \
    UNION ALL SELECT 1, pg_get_ruledef(r.oid) FROM pg_rewrite r WHERE r.ev_class = v.oid AND r.rulename <> '_RETURN' \
    UNION ALL SELECT 2, format('COMMENT ON %s IS %L', object, comment) FROM (\
      SELECT 'VIEW ' || v.name, obj_description(v.oid, 'pg_class') \
      UNION ALL SELECT 'TYPE ' || v.name, obj_description(v.reltype, 'pg_type') \
      UNION ALL SELECT format('COLUMN %s.%I', v.name, attname), col_description(v.oid, attnum) \
        FROM pg_attribute WHERE attrelid = v.oid \
      UNION ALL SELECT format('TRIGGER %I ON %s', tgname, v.name), obj_description(t.oid, 'pg_trigger') \
        FROM pg_trigger t WHERE tgrelid = v.oid \
      UNION ALL SELECT format('RULE %I ON %s', rulename, v.name), obj_description(r.oid, 'pg_rewrite') \
        FROM pg_rewrite r WHERE ev_class = v.oid) c (object, comment) WHERE comment IS NOT NULL \
    UNION ALL SELECT 3, format('ALTER VIEW %s OWNER TO %s', v.name, v.relowner::regrole)\
    ) parts (step, statement) ORDER BY step";

/// What a DROP would take along in silence, and `PARTS` would not bring back.
const OBSTACLE: &str = "SELECT obstacle FROM v, LATERAL (\
    SELECT 'it is temporary' WHERE v.relpersistence = 't' \
    UNION ALL SELECT 'it has a security label' FROM pg_seclabel WHERE classoid = 'pg_class'::regclass AND objoid = v.oid \
    UNION ALL SELECT 'its row type has grants' FROM pg_type WHERE oid = v.reltype AND typacl IS NOT NULL \
    UNION ALL SELECT pg_describe_object(classid, objid, 0) || ' belongs to it' FROM pg_depend \
      WHERE refclassid = 'pg_class'::regclass AND refobjid = v.oid AND deptype = 'a' \
      AND classid NOT IN ('pg_rewrite'::regclass, 'pg_trigger'::regclass, 'pg_attrdef'::regclass)) found (obstacle)";

pub struct Definition {
    parts: Vec<String>,
    grants: Vec<String>,
}

impl Definition {
    /// Also locks the view, but not the tables under it, as LOCK TABLE would.
    pub fn read(session: &mut dyn Session, dialect: &dyn Dialect, name: &str) -> DbResult<Self> {
        let view = with_view(dialect, name);
        if let Some(obstacle) = session.text(&format!("{view} {OBSTACLE}"))? {
            return Err(DbError::new(Class::Config, obstacle));
        }
        let owner = session.text(&format!("{view} SELECT relowner::regrole::text FROM v"))?.unwrap_or_default();
        session.execute(&format!("ALTER VIEW {name} OWNER TO {owner}"))?;
        Ok(Self { parts: statements(session, &format!("{view} {PARTS}"))?, grants: grants(session, &view)? })
    }

    pub fn create(&self, session: &mut dyn Session, dialect: &dyn Dialect, name: &str) -> DbResult<()> {
        let view = with_view(dialect, name);
        self.parts.iter().try_for_each(|part| session.execute(part).map(drop))?;
        if have_same_grants(session, &view, &self.grants)? {
            return Ok(());
        }
        // Default privileges may have given the new view grants that the old one lacked.
        let revokes = statements(
            session,
            &format!(
                "{view} SELECT DISTINCT format('REVOKE ALL ON %s FROM %s', v.name, {GRANTEE}) \
                 FROM v, aclexplode(coalesce(v.relacl, acldefault('r', v.relowner))) g"
            ),
        )?;
        session.execute(&[&revokes[..], &self.grants].concat().join("; "))?;
        // A GRANT without the right to make it only warns.
        match have_same_grants(session, &view, &self.grants)? {
            true => Ok(()),
            false => Err(DbError::new(Class::Config, "this user cannot repeat its grants")),
        }
    }
}

fn statements(session: &mut dyn Session, query: &str) -> DbResult<Vec<String>> {
    Ok(session.query(query)?.into_iter().flatten().flatten().collect())
}

/// Each is made by its own grantor, so that revoking that role's right still takes it along. The owner's come first.
fn grants(session: &mut dyn Session, view: &str) -> DbResult<Vec<String>> {
    let query = format!(
        "{view} SELECT CASE WHEN g.grantor = v.relowner THEN statement ELSE \
           format('SET LOCAL ROLE %s; %s; SET LOCAL ROLE %L', g.grantor::regrole, statement, current_setting('role')) END \
         FROM v, LATERAL (SELECT '', coalesce(v.relacl, acldefault('r', v.relowner)) \
           UNION ALL SELECT format('(%I)', attname), attacl FROM pg_attribute WHERE attrelid = v.oid AND cardinality(attacl) > 0) a (part, acl), \
         aclexplode(a.acl) WITH ORDINALITY g, \
         format('GRANT %s %s ON %s TO %s %s', g.privilege_type, a.part, v.name, {GRANTEE}, \
           CASE WHEN g.is_grantable THEN 'WITH GRANT OPTION' END) statement \
         ORDER BY g.grantor <> v.relowner, a.part, g.ordinality"
    );
    statements(session, &query)
}

fn have_same_grants(session: &mut dyn Session, view: &str, wanted: &[String]) -> DbResult<bool> {
    let found = grants(session, view)?;
    Ok(found.len() == wanted.len() && wanted.iter().all(|grant| found.contains(grant)))
}
