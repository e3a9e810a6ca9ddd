//! A repository that changes while it is being fetched.

use crate::mock::{NEW, OLD, Reply, Request, SOURCE, Server};
use crate::{assert_error, text};

const OLD_FILES: &[(&str, &str)] = &[("labels", "old labels"), ("weights", "old weights"), ("removed", "old")];
const NEW_FILES: &[(&str, &str)] = &[("labels", "new labels"), ("weights", "new weights"), ("added", "new")];

/// `main` moves to the new commit after so many requests.
fn moving(after: usize) -> impl Fn(&Request) -> Reply {
    move |request| match request.revision() {
        "main" if request.number >= after => Reply::among(request, NEW, NEW_FILES),
        NEW => Reply::among(request, NEW, NEW_FILES),
        _ => Reply::among(request, OLD, OLD_FILES),
    }
}

#[test]
fn all_files_come_from_one_commit_whenever_the_branch_moves() {
    for after in 1..8 {
        let server = Server::start(moving(after));
        let repository = server.open();
        assert_eq!(text(repository.get("labels")), "old labels");
        assert_eq!(text(repository.get("weights")), "old weights");
        assert_eq!(text(repository.get("removed")), "old");
        assert_eq!(repository.get_optional("added").unwrap(), None);
    }
}

#[test]
fn a_later_run_keeps_to_the_commit_in_the_cache() {
    let server = Server::start(moving(2));
    assert_eq!(text(server.open().get("labels")), "old labels");
    assert_eq!(text(server.open().get("weights")), "old weights");
    assert_eq!(text(server.hub().open(format!("{SOURCE}@{NEW}")).unwrap().get("weights")), "new weights");
}

#[test]
fn a_commit_that_cannot_be_completed_is_given_up_whole() {
    let squashed = |request: &Request| match request.revision() {
        OLD => Reply::status(404).with("x-error-code", "RevisionNotFound"),
        _ => moving(2)(request),
    };
    let ignores_revisions = |request: &Request| match request.number {
        ..2 => Reply::among(request, OLD, OLD_FILES),
        _ => Reply::among(request, NEW, NEW_FILES),
    };
    let cases = [
        (Server::start(squashed), "weights"),
        (Server::start(ignores_revisions), "weights"),
        (Server::start(moving(2)), "added"),
    ];
    for (server, file) in cases {
        let repository = server.open();
        assert_eq!(text(repository.get("labels")), "old labels");
        assert_error(repository.get(file), "the model changed on the server");
        let repository = server.open();
        assert_eq!(text(repository.get("labels")), "new labels");
        assert!(text(repository.get(file)).starts_with("new"));
    }
}

#[test]
fn a_commit_that_was_named_is_never_replaced() {
    let server = Server::start(|request| Reply::among(request, NEW, NEW_FILES));
    let repository = server.hub().open(format!("{SOURCE}@{OLD}")).unwrap();
    assert_error(repository.get("weights"), &format!("gives commit {NEW} in place of {OLD}"));
    let server = Server::start(|_| Reply::status(404).with("x-error-code", "RevisionNotFound"));
    let repository = server.hub().open(format!("{SOURCE}@{OLD}")).unwrap();
    assert_error(repository.get_optional("weights"), "check the name and the revision");
}
