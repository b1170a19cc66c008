//! Views that block a change of type: dropped before it, and made again once the table has all its new types.

mod definition;

use tracing::{info, warn};

use self::definition::Definition;
use crate::model::change::Retype;
use crate::store::error::{Class, DbError, DbResult};
use crate::store::sql::session::fields;
use crate::store::sql::{Dialect, Session};

/// Rules can make views depend on each other in a circle.
const MAX_DEPTH: usize = 100;

/// A view that the open transaction has dropped.
pub struct Dropped {
    name: String,
    id: String,
    /// The ids of the relations that it uses.
    uses: String,
    /// Or why there is none.
    definition: Result<Definition, String>,
    /// The change that it blocked, for messages.
    blocked: String,
    may_be_lost: bool,
}

impl Dropped {
    fn refusal(&self, cause: &str) -> DbError {
        let advice = "Drop the view, or turn on drop_cascade";
        DbError::new(
            Class::Config,
            format!("the view {} depends on it, and cannot be made again: {cause}. {advice}", self.name),
        )
    }
}

/// Drops the views that use the column, and before them those that use these. Returns them in that order.
pub fn drop_blocking(
    session: &mut dyn Session,
    dialect: &dyn Dialect,
    change: &Retype,
    may_be_lost: bool,
) -> DbResult<Vec<Dropped>> {
    let Retype { table, column, from, to } = change;
    let rows = session.query(&format!(
        "WITH RECURSIVE parts AS (\
           SELECT {}::regclass::oid AS id UNION SELECT i.inhrelid FROM parts p JOIN pg_inherits i ON i.inhparent = p.id), \
         uses AS NOT MATERIALIZED (\
           SELECT r.ev_class AS id, d.refobjid, d.refobjsubid FROM pg_depend d JOIN pg_rewrite r ON r.oid = d.objid \
           JOIN pg_class v ON v.oid = r.ev_class AND v.relkind IN ('v', 'm') \
           WHERE d.classid = 'pg_rewrite'::regclass AND d.refclassid = 'pg_class'::regclass AND d.refobjid <> r.ev_class), \
         blocking AS (\
           SELECT u.id, 1 AS depth FROM parts p JOIN pg_attribute a ON a.attrelid = p.id AND a.attname = {} \
           JOIN uses u ON u.refobjid = p.id AND u.refobjsubid = a.attnum \
           UNION SELECT u.id, b.depth + 1 FROM blocking b JOIN uses u ON u.refobjid = b.id WHERE b.depth < {MAX_DEPTH}) \
         SELECT format('%I.%I', n.nspname, v.relname), v.oid::text, v.relkind::text, \
           (SELECT string_agg(DISTINCT u.refobjid::text, ' ') FROM uses u WHERE u.id = v.oid) \
         FROM (SELECT id, max(depth) AS depth FROM blocking GROUP BY id) b JOIN pg_class v ON v.oid = b.id \
         JOIN pg_namespace n ON n.oid = v.relnamespace ORDER BY b.depth DESC, 1",
        dialect.literal(&dialect.table(table)),
        dialect.literal(column)
    ))?;
    let mut dropped = Vec::new();
    for [name, id, kind, uses] in rows.into_iter().map(fields) {
        let (word, definition) = match kind.as_str() {
            "m" => ("MATERIALIZED VIEW", Err("it is materialized, and its stored rows would be lost".to_owned())),
            _ => ("VIEW", attempt(session, |session| read_and_drop(session, dialect, &name))?),
        };
        let blocked = format!("{column:?} of {table} from {} to {}", from.name, to.name);
        let view = Dropped { name, id, uses, definition, blocked, may_be_lost };
        match &view.definition {
            Ok(_) => {}
            Err(_) if may_be_lost => drop(session.execute(&format!("DROP {word} IF EXISTS {} CASCADE", view.name))?),
            Err(cause) => return Err(view.refusal(cause)),
        }
        dropped.push(view);
    }
    Ok(dropped)
}

/// Without CASCADE, the server refuses if anything else needs the view, such as a function that returns its rows.
fn read_and_drop(session: &mut dyn Session, dialect: &dyn Dialect, name: &str) -> DbResult<Definition> {
    let definition = Definition::read(session, dialect, name)?;
    session.execute(&format!("DROP VIEW {name}")).map(|_| definition)
}

pub fn restore(session: &mut dyn Session, dialect: &dyn Dialect, dropped: &[Dropped]) -> DbResult<()> {
    let (mut made, mut lost) = (Vec::new(), Vec::<(&Dropped, String)>::new());
    for view in dropped.iter().rev() {
        // A lost view's name could now mean another relation on the search path.
        let lost_base = lost.iter().find(|(base, _)| view.uses.split(' ').any(|id| id == base.id));
        let outcome = match (&view.definition, lost_base) {
            (Err(cause), _) => Err(cause.clone()),
            (_, Some((base, _))) => Err(format!("it uses {}", base.name)),
            (Ok(definition), None) => attempt(session, |session| definition.create(session, dialect, &view.name))?,
        };
        match outcome {
            Ok(()) => made.push(view),
            Err(cause) if view.may_be_lost => lost.push((view, cause)),
            Err(cause) => return Err(view.refusal(&cause).within(format_args!("cannot change {}", view.blocked))),
        }
    }
    for Dropped { name, blocked, .. } in made {
        info!("Making the view {name} again, to change {blocked}");
    }
    for (Dropped { name, blocked, .. }, cause) in lost {
        warn!(
            "Dropping the view {name}, and what depends on it, to change {blocked}. It cannot be made again: {cause}"
        );
    }
    Ok(())
}

/// Undoes `work` if the server refuses it, and gives the cause.
fn attempt<T>(
    session: &mut dyn Session,
    work: impl FnOnce(&mut dyn Session) -> DbResult<T>,
) -> DbResult<Result<T, String>> {
    session.execute("SAVEPOINT one_view")?;
    match work(session) {
        Ok(done) => session.execute("RELEASE SAVEPOINT one_view").map(|_| Ok(done)),
        Err(fault) if matches!(fault.class, Class::Config | Class::Rejected) => {
            session.execute("ROLLBACK TO SAVEPOINT one_view; RELEASE SAVEPOINT one_view").map(|_| Err(fault.message))
        }
        Err(fault) => Err(fault),
    }
}
