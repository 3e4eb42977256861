"""The two read-only views of kubepace's resources: `kubepace status` and the status page.

Start at `summary`, which judges each resource's health for both `terminal` and `web`, and takes its
figures from `kinds`. `plan` turns the summaries of jobs into nodes over time, `runs` folds a
workflow's jobs into its runs, and `cron_job` adds up the runs of a CronJob. `savings` adds up
SavingsReports, for `kubepace savings` and the page's Reports.
"""
