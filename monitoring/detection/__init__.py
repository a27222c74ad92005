"""The sequential tests behind the alerts. docs/method.md explains them."""
