//! The results in `tests/sql/` are PostgreSQL's. With `RECORD=true` the files are rewritten to make that so.

use crate::harness::setting;
use crate::postgres::Database;
use crate::slt::{Server, assert_no_failures, chosen_files, run_file};

#[tokio::test]
async fn sql_files_agree_with_postgres() {
    let is_recording = setting("RECORD").unwrap_or(false);
    let mut failures = Vec::new();
    for path in chosen_files() {
        let database = Database::create().await;
        let run = run_file(&path, &mut Server::connect(&["postgres"], vec![database.url.clone()]).await).await;
        database.remove().await;
        if is_recording {
            std::fs::write(&path, run.recording).expect("write the file");
            println!("{}: {} records changed", path.display(), run.failures.len());
            // A typing mistake would otherwise be recorded as an expected error, unseen.
            for heading in run.failures.iter().filter_map(|failure| failure.lines().next()) {
                if heading.contains(": ") {
                    println!("  now expects an error at {heading}");
                }
            }
        } else {
            failures.extend(run.failures);
        }
    }
    assert_no_failures(&failures);
}
