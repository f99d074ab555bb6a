"""What lasts: the store, and the data sets, models and names in it.

    datasets, dataset-tables   a data set's record; its table as Parquet, with a file of checksums
    open-jobs, jobs            a job's request, which moves once the job has ended and its model is published
    attempts, outcomes         each start of a task; the one outcome that success, failure and cancel race for
    work                       what a large job's tasks leave for each other, made again if it is damaged
    results                    a prediction job's answers, until the job is deleted
    models, model-files        a model's record and file. Its id follows from its job's, so it is made once
    model-pieces               the file of a large job's model, as its tasks stored it
    names, aliases             each name's versions; each alias's moves
    idempotency-keys           for 24 hours, the hash of each key and the id that it got
    spares                     records written in advance, since a full disk has room only for a link to one
    drafts                     uploads and writes under way

What a killed process left in `work` or `drafts` is removed within seconds, and a table or a model file that
never got its record after an hour. A job that ends on a full disk shows its `created` as `finished`.
"""
