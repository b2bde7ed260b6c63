// Why two accesses that happens-before leaves unordered may still not race, where one of them is volatile or atomic
// and has the trait STRONG. docs/memory-model.md gives the rules.

// Whether one is a volatile write that sets a flag, and the other an atomic or volatile read of it.
static int are_flag(Engine *e, Accesses *earlier, Site *site) {
    Site *before = &e->sites[earlier->site], *reader = site->action == WRITE ? before : site;
    if (!(before->traits & site->traits & STRONG) || !(reader->traits & TESTED)) return 0;
    return reader->traits & AWAITED || (reader == site ? earlier->follows_fence : extras_of(e, e->thread)->follows_fence);
}

// Those of the threads that have released their access to the running one, but which it has not acquired.
static u64 not_even_pending(Engine *e, u32 class, Accesses *earlier, u64 mask) {
    if (!e->hands_over) return mask;
    u32 *pending = e->block->fences[e->thread->number].pending[class];
    for (u32 level = DEVICE; level >= BLOCK && mask; level--)
        if (pending[level]) mask = search(e, pending[level], earlier->block, earlier->group, mask, earlier->stamp);
    return mask;
}

// A read that saw the write, and that happens before the running thread's access, orders the two.
static int was_observed(Engine *e, Accesses *earlier, Access *now) {
    u32 counts = e->sites[earlier->site].action == WRITE ? TESTED | VOLATILE : TESTED;
    int is_passed = 0;
    for (Accesses *each = now->history ? now->history->atomics : 0; each; each = each->next, e->fuel -= 4) {
        // Neighbours of one group and stamp are in no order.
        if (is_passed && (each->block != earlier->block || each->group != earlier->group || each->stamp != earlier->stamp)) break;
        is_passed |= each == earlier;
        if (e->sites[each->site].traits & counts &&
            unordered(e, now->class, each->block, each->group, each->mask, each->stamp) != each->mask)
            return 1;
    }
    return 0;
}

// Gives those of the unordered threads with which the access races all the same.
__attribute__((noinline)) static u64 unexcused(Engine *e, Accesses *earlier, Access *now, u64 mask, enum Cause *cause) {
    Site *before = &e->sites[earlier->site], *site = now->site;
    int is_strong = site->traits & STRONG, was_strong = before->traits & STRONG;
    int needs_no_fence = is_strong && (site->action != WRITE || before->action != WRITE);
    if (needs_no_fence && !(mask = not_even_pending(e, now->class, earlier, mask))) return 0;
    if (*cause == RACE && (is_strong || was_strong) && !only_reads(before) && was_observed(e, earlier, now)) return 0;
    if (!needs_no_fence && !not_even_pending(e, now->class, earlier, mask)) *cause = NOT_ACQUIRED;
    return mask;
}

// One more than the site of the flag that may have been meant to order a race, or 0.
static u32 likely_flag(Engine *e, Accesses *earlier) {
    u32 own = extras_of(e, e->thread)->flag;
    return own || earlier->block == e->block->number ? own : e->block->flag;
}
