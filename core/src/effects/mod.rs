//! How a controller reaches the world: it returns what it wants done, and is stepped again with the answers.

mod api;
mod error;
mod event_writer;
pub mod events;
mod feed;
mod guarded;
mod node_view;
mod request;
mod task;
pub mod watch;

use std::{
    cell::{Cell, RefCell},
    rc::Rc,
};

pub use api::{Api, CALL_DEADLINE};
pub use error::CallError;
pub use event_writer::EventWriter;
pub use events::Event;
use futures::channel::oneshot;
pub use guarded::Guarded;
pub use node_view::{NodeState, NodeView};
pub use request::Request;
pub use task::Task;
pub use watch::{Cache, Selection, Watch};

use crate::time::{Instant, Now};

/// A daemon, or a part of one that a command runs.
///
/// The host calls `step` at the start, after each reply or watched change, and when `wake_at` has come. A step that
/// was not needed does no harm. Dropping the controller at any moment is a crash, which its successor must survive.
pub trait Controller {
    /// What it asks of its host besides the API server.
    type Local;

    fn step(&mut self, now: Now) -> Output<Self::Local>;
}

pub struct Output<Local> {
    /// To be begun in this order, before `local`.
    pub effects: Vec<Effect>,
    pub local: Vec<Local>,
    /// `None` if only a reply or a change can give it more to do.
    pub wake_at: Option<Instant>,
}

/// What is asked of the API server.
#[allow(clippy::large_enum_variant, reason = "nearly every effect is the large one")]
pub enum Effect {
    /// The reply is the body of a successful answer.
    Request(Request, ReplyTo<Result<String, CallError>>),
    Watch(Watch),
}

/// Takes the answer to one call. Once it is cancelled, nobody waits for the answer, and the host may give the call up.
pub type ReplyTo<T> = oneshot::Sender<T>;

/// Calls that have been made in this step, and that the host has yet to be given.
pub struct Outbox<Call>(Rc<RefCell<Vec<Call>>>);

impl<Call> Outbox<Call> {
    pub fn push(&self, call: Call) {
        self.0.borrow_mut().push(call);
    }

    /// Makes a call. `None` if the host dropped it unanswered.
    pub fn ask<T, Make>(&self, make: Make) -> impl Future<Output = Option<T>> + use<Call, T, Make>
    where
        Make: FnOnce(ReplyTo<T>) -> Call,
    {
        let (reply_to, reply) = oneshot::channel();
        self.push(make(reply_to));
        async { reply.await.ok() }
    }

    pub fn take(&self) -> Vec<Call> {
        self.0.take()
    }
}

impl<Call> Default for Outbox<Call> {
    fn default() -> Self {
        Self(Rc::default())
    }
}

impl<Call> Clone for Outbox<Call> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

/// Collects the effects of one step. All clones fill the same [`Output`].
#[derive(Clone, Default)]
pub struct Effects {
    outbox: Outbox<Effect>,
    events: Rc<RefCell<Vec<Event>>>,
    wake_at: Rc<Cell<Option<Instant>>>,
    /// For a leader: when its term ends unless it is renewed.
    term_ends: Option<Rc<Cell<Now>>>,
}

impl Effects {
    /// The same, but no write may be sent once `term_ends` has come.
    pub fn within_term(&self, term_ends: Rc<Cell<Now>>) -> Self {
        Self { term_ends: Some(term_ends), ..self.clone() }
    }

    pub fn term_ends(&self) -> Option<Now> {
        self.term_ends.as_deref().map(Cell::get)
    }

    pub fn wake_at(&self, time: Instant) {
        self.wake_at.set(Some(self.wake_at.get().map_or(time, |earlier| earlier.min(time))));
    }

    /// Asks for another step at once.
    pub fn wake_now(&self) {
        self.wake_at(Instant::START);
    }

    /// Whether `time` has come. If not, asks for a step then.
    pub fn is_due(&self, time: Instant, now: Now) -> bool {
        if now.monotonic < time {
            self.wake_at(time);
        }
        time <= now.monotonic
    }

    /// How many requests have been made in this step so far.
    pub fn requests_made(&self) -> usize {
        self.outbox.0.borrow().len()
    }

    /// Ends a step.
    pub fn output<Local>(&self, local: Vec<Local>) -> Output<Local> {
        Output { effects: self.outbox.take(), local, wake_at: self.wake_at.take() }
    }
}

/// For a command that only makes calls and watches, and has nothing to decide.
impl Controller for Effects {
    type Local = std::convert::Infallible;

    fn step(&mut self, _: Now) -> Output<Self::Local> {
        self.output(Vec::new())
    }
}
