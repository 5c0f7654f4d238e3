//! Reports in a format that is made for programs.

pub mod dsn;
pub mod feedback;
pub mod ses;
