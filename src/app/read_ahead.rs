//! Prepares the next piece of work while this one is being done.

use std::sync::mpsc;
use std::thread::Scope;

/// The same items, each made on another thread while the one before it is used. That thread ends with the iterator.
pub fn read_ahead<'scope, T: Send + 'scope>(
    scope: &'scope Scope<'scope, '_>,
    mut items: impl Iterator<Item = T> + Send + 'scope,
) -> mpsc::IntoIter<T> {
    let (sender, receiver) = mpsc::sync_channel(0);
    scope.spawn(move || items.try_for_each(|item| sender.send(item)).is_ok());
    receiver.into_iter()
}
