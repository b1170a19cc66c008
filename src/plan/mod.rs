//! From a stream and what a schema holds, to the table's name, columns and changes. Nothing here does I/O.

mod attempts;
mod chosen;
mod column_names;
mod comparison;
mod design;
mod evolution;
mod forms;
mod groups;
mod key_index;
mod leftovers;
mod placement;
mod shape;
mod table;
mod user_types;

pub use self::groups::{Group, groups};
pub use self::leftovers::Leftover;
pub use self::placement::{Placement, destination};
pub use self::shape::Shape;
pub use self::table::{Existing, Found, TablePlan, plan_table, scratch_layout};
