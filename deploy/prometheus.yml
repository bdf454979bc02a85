# For docker-compose.yml.
global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: streamproc
    static_configs:
      - targets: ["worker-1:6066", "worker-2:6066"]
