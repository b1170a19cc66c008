//! A stand-in for Airbyte's platform.
