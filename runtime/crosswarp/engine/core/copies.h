// Copies that a thread starts, and that go on in the background until it or a barrier in memory has waited for them.
//
// Their accesses are made at once, but in the name of the thread's agent, with stamps above every floor. So they are
// unordered with all that follows, until a wait gives them to the thread, or an event of the agent tells of them.

typedef struct Copy {
    struct Copy *next;  // An earlier one.
    Memory *memory;
    u64 start;
    u32 site, stamp, commit;
    u32 event;  // If it is set, this stands for all of one commit that a barrier in memory has taken on.
} Copy;

_Static_assert(sizeof(Copy) <= RECORD, "a record");

static Accesses agent_of(Engine *e, Thread *t, u32 site, u32 stamp) {
    return (Accesses){0, e->block->number, bit_of(t->number), t->number / GROUP | AGENT, stamp, site};
}

static void note_background(Engine *e, u64 *cell, Access *now) {
    if (now->site->action == WRITE) note_write(e, cell, now), forget(e, cell);
    History *history = now->history = widen(e, cell);
    if (!history) return;
    compare(e, history->write, now), compare(e, history->atomics, now);
    Accesses own = agent_of(e, e->thread, now->number, AGENT + extras_of(e, e->thread)->batch);
    push(e, now->site->action == WRITE ? &history->write : &history->reads, own);
}

static void start_copy(Engine *e, Memory *memory, u64 start, Access *now) {
    Extras *extras = extras_of(e, e->thread);
    Copy *added = note(e, memory, start, now, note_background) ? take_record(e) : 0;
    if (!added) return;
    *added = (Copy){extras->copies, memory, start, now->number, AGENT + extras->batch, extras->commits};
    extras->copies = added;
    memory->has_copies = 1;
    e->block->copies++;
}

// Its accesses become ones that the thread has just made, unless others have taken their place.
static void finish_copy(Engine *e, Thread *t, Copy *done) {
    Memory *memory = done->memory;
    Site *site = &e->sites[done->site];
    Accesses agent = agent_of(e, t, done->site, done->stamp);
    u64 *first = memory->cells + (done->start >> memory->shift), tag = tag_of(e, agent.block, t->number, t->stamp);
    for (u64 *cell = first; cell < first + (site->size >> memory->shift); cell++) {
        History *history = history_in(*cell);
        Accesses *each = !history ? 0 : site->action == WRITE ? history->write : history->reads;
        while (each && !(each->block == agent.block && each->mask == agent.mask && each->group == agent.group &&
                         each->stamp == agent.stamp && each->site == agent.site))
            each = each->next, e->fuel -= 2;
        if (!each) continue;
        each->group &= ~AGENT, each->stamp = t->stamp;
        if (tag && site->action == WRITE && !history->reads && !history->atomics)
            forget(e, cell), *cell = tag | done->site << SITE_SHIFT | ONE_WRITE;
    }
    stamp_store(memory, done->start, site->size, t->stamp);
    t->fenced[memory->space] = THREAD;
    if (!--e->block->copies)
        for (memory = e->request->memories; memory < e->request->memories + e->request->memory_count; memory++)
            memory->has_copies = 0;
}

// The site's size says how many of the latest commits may stay under way.
static void await_copies(Engine *e, Site *site) {
    Thread *t = e->thread;
    Extras *extras = extras_of(e, t);
    for (Copy **link = &extras->copies, *each; (each = *link); e->fuel -= 4) {
        if (extras->commits - each->commit <= site->size) {
            link = &each->next;
            continue;
        }
        if (!each->event) finish_copy(e, t, each);
        else EACH_CLASS(class, 1 << GLOBAL | 1 << SHARED) t->known[class] = join(e, t->known[class], each->event);
        *link = each->next;
        give_record(e, each);
    }
}

// Whoever sees the present phase of a barrier in memory end will know of all the thread's copies so far.
static void gather_copies(Engine *e, Handover **list, Site *site) {
    Extras *extras = extras_of(e, e->thread);
    Accesses agent = agent_of(e, e->thread, 0, AGENT + ++extras->batch);
    Event done = {agent.block, agent.mask, agent.group, agent.stamp};
    EACH_CLASS(class, site->releases) gather(e, list, class, done);
    u32 event = add_event(e, done);
    for (Copy **link = &extras->copies, *each; (each = *link) && !each->event;)
        if (each->next && each->next->commit == each->commit && !each->next->event) *link = each->next, give_record(e, each);
        else each->event = event, link = &each->next;
}

static void drop_copies(Engine *e, Extras *extras) {
    for (Copy *each; (each = extras->copies);) extras->copies = each->next, give_record(e, each);
}

void cw_fence(Engine *e, u32 number) {
    Site *site = &e->sites[number];
    if (site->action == COMMIT_COPIES) extras_of(e, e->thread)->commits++;
    else if (site->action == AWAIT_COPIES) await_copies(e, site);
    else fence(e, site);
}
