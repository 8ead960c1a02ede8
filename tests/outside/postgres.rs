//! Empty databases in the PostgreSQL server that `POSTGRES_URL` names.

use crate::harness::{Client, describe_error, setting};

pub struct Database {
    pub url: String,
    name: String,
    administrator: Client,
}

impl Database {
    pub async fn create() -> Database {
        let server_url: String = setting("POSTGRES_URL")
            .expect("POSTGRES_URL is not set: run tests/with-outside-programs, which starts a PostgreSQL server");
        let administrator = connect(&server_url).await;
        let name = format!("gridiron_test_{:016x}", rand::random::<u64>());
        // Gridiron orders text by its bytes, and its default zone is UTC.
        let options = "TEMPLATE template0 ENCODING 'UTF8' LC_COLLATE 'C' LC_CTYPE 'C.UTF-8'";
        administrator.run(&format!("CREATE DATABASE {name} {options}")).await;
        administrator.run(&format!("ALTER DATABASE {name} SET TimeZone = 'UTC'")).await;
        administrator.run(&format!("ALTER DATABASE {name} SET jit = off")).await;
        let (server, _) = server_url.rsplit_once('/').expect("POSTGRES_URL ends with a database name");
        Database { url: format!("{server}/{name}"), name, administrator }
    }

    pub async fn connect(&self) -> Client {
        connect(&self.url).await
    }

    pub async fn remove(self) {
        self.administrator.run(&format!("DROP DATABASE {} WITH (FORCE)", self.name)).await;
    }
}

async fn connect(url: &str) -> Client {
    Client::connect(url).await.unwrap_or_else(|error| panic!("cannot reach PostgreSQL: {}", describe_error(&error)))
}
