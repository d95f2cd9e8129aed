# micad on a work pool. README.md beside this file has the commands.
# MICAD_HOME is the absolute path of the folder that holds micad.toml and micad-output.
name: micad
pull: []

definitions:
  shared: &shared
    work_pool:
      name: micad
    parameters:
      workspace: "{{ $MICAD_HOME }}/micad-output"
      config: "{{ $MICAD_HOME }}/micad.toml"

deployments:
  - <<: *shared
    name: pool-nightly
    entrypoint: micad.flows.nightly:nightly
    schedules:
      - cron: "0 2 * * *"
        timezone: UTC

  - <<: *shared
    name: pool-retrain
    entrypoint: micad.flows.nightly:retrain
    schedules:
      - cron: "0 4 * * 0"
        timezone: UTC
        active: false

  - <<: *shared
    name: pool-learn
    entrypoint: micad.flows.learning:learn
    schedules:
      - cron: "0 5 * * 0"
        timezone: UTC
        active: false
