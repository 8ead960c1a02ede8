use gridiron_shared::SqlState;

use super::*;

fn new_settings() -> SessionSettings {
    SessionSettings::new("admin", "UTC", &[("application_name".into(), "first".into())]).unwrap()
}

#[test]
fn each_default_is_a_value_that_its_setting_takes_and_shows() {
    let mut values = Values::new("admin");
    for definition in DEFINITIONS {
        let default = values.shown(definition).to_owned();
        match values.set(definition.name, &default) {
            Ok(()) => assert_eq!(values.shown(definition), default),
            Err(error) => assert_eq!(error.state, SqlState::CANT_CHANGE_RUNTIME_PARAM, "{}", definition.name),
        }
    }
}

#[test]
fn a_value_that_would_not_be_honoured_is_refused() {
    for (name, value) in [
        ("DateStyle", "German"),
        ("DateStyle", "ISO, DMY"),
        ("IntervalStyle", "iso_8601"),
        ("bytea_output", "escape"),
        ("client_encoding", "LATIN1"),
        ("standard_conforming_strings", "off"),
        ("default_transaction_isolation", "serializable"),
        ("lock_timeout", "1s"),
        ("session_authorization", "ann"),
    ] {
        let error = new_settings().set(SettingScope::Session, name, Some(value)).unwrap_err();
        assert_eq!(error.state, SqlState::FEATURE_NOT_SUPPORTED, "{name}");
    }
}

#[test]
fn a_change_lasts_as_long_as_its_scope_and_is_reported_once() {
    let mut settings = new_settings();
    settings.take_changes();
    let mut after = |change: &dyn Fn(&mut SessionSettings)| {
        change(&mut settings);
        settings.take_changes().into_iter().map(|(_, value)| value).collect::<Vec<_>>().join(" ")
    };
    let set =
        |scope, value| move |settings: &mut SessionSettings| settings.set(scope, "application_name", value).unwrap();
    assert_eq!(after(&set(SettingScope::Session, Some("kept"))), "kept");
    assert_eq!(after(&set(SettingScope::Transaction, Some("local"))), "local");
    assert_eq!(after(&SessionSettings::commit), "kept");
    assert_eq!(after(&set(SettingScope::Session, Some("kept"))), "");
    assert_eq!(after(&set(SettingScope::Session, None)), "first");
    assert_eq!(after(&SessionSettings::roll_back), "kept");
}
