//! PLAIN, of RFC 4616.

use super::dialog::{Dialog, FailedLogin, Realm, Turn};

pub(super) struct Plain;

impl Dialog for Plain {
    fn answer(&mut self, token: &[u8], realm: &mut Realm<'_>) -> Result<Turn, FailedLogin> {
        let token = String::from_utf8_lossy(token);
        let fields = Vec::from_iter(token.splitn(4, '\0'));
        let [identity, user, password] = fields[..] else {
            let told = format!(
                "Invalid SASL/PLAIN response: expected 3 tokens, got {}",
                fields.len()
            );
            return Err(FailedLogin::malformed().telling(told));
        };
        for (what, given) in [("username", user), ("password", password)] {
            if given.is_empty() {
                let told = format!("Authentication failed: {what} not specified");
                return Err(FailedLogin::because(format!("it gives no {what}")).telling(told));
            }
        }
        let why = match realm.users.password(user) {
            None => realm.users.unknown(user),
            Some(own) if own != password => format!("the password of {user:?} is wrong"),
            _ if !identity.is_empty() && identity != user => {
                return Err(FailedLogin::impersonation());
            }
            _ => {
                return Ok(Turn::Success {
                    token: Vec::new(),
                    user: user.into(),
                    expires: None,
                });
            }
        };
        Err(FailedLogin::because(why)
            .telling("Authentication failed: Invalid username or password"))
    }
}
