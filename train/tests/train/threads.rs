//! A job whose ranks are threads.

use std::sync::Mutex;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;
use std::time::Duration;

use sinew_ops_core::{Error, Result, Tensor};
use sinew_train::{Collective, Ranks};

/// A tensor, or why its sender has aborted.
type Message = Result<Tensor, String>;

struct Threads {
    rank: usize,
    to: Vec<Sender<Message>>,
    from: Mutex<Vec<Receiver<Message>>>,
}

impl Threads {
    /// Every rank's tensor. It panics where a real transport would hang, or mix up two calls.
    fn gather(&self, x: &Tensor) -> Result<Vec<Tensor>> {
        self.to.iter().for_each(|to| _ = to.send(Ok(x.clone())));
        let receive = |from: &Receiver<Message>| {
            let other = from.recv_timeout(Duration::from_secs(120)).expect("a rank hangs").map_err(Error::invalid)?;
            assert_eq!(other.meta(), x.meta(), "the ranks are out of step");
            Ok(other)
        };
        self.from.lock().unwrap().iter().map(receive).collect()
    }
}

impl Collective for Threads {
    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        self.to.len()
    }

    fn broadcast(&self, x: &mut Tensor, root: usize) -> Result<()> {
        *x = self.gather(x)?.swap_remove(root);
        Ok(())
    }

    fn all_reduce(&self, x: &mut Tensor) -> Result<()> {
        *x = self.gather(x)?.iter().try_fold(x.zeros_like()?, |sum, other| sum.add(other))?;
        Ok(())
    }

    fn abort(&self, cause: &Error) {
        self.to.iter().for_each(|to| _ = to.send(Err(format!("aborted: {cause}"))));
    }
}

/// What `work` returns on each of `size` ranks.
pub(crate) fn job<T: Send>(size: usize, work: impl Fn(Ranks) -> T + Sync) -> Vec<T> {
    let mut senders = vec![Vec::new(); size];
    let mut receivers: Vec<_> = (0..size).map(|_| Vec::new()).collect();
    for to in &mut senders {
        for from in &mut receivers {
            let (sender, receiver) = channel();
            to.push(sender);
            from.push(receiver);
        }
    }
    thread::scope(|scope| {
        let start = |(rank, (to, from))| {
            let (threads, work) = (Threads { rank, to, from: Mutex::new(from) }, &work);
            scope.spawn(move || work(Ranks::new(threads)))
        };
        let ranks: Vec<_> = senders.into_iter().zip(receivers).enumerate().map(start).collect();
        ranks.into_iter().map(|rank| rank.join().unwrap()).collect()
    })
}
