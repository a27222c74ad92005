"""What `evenhand ops` writes: rules, configurations, dashboards, runbooks and deployment files."""
