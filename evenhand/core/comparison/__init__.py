"""Whether one model does worse than another on the same items, in all or in any class or group."""
