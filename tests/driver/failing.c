/* Stands before the simulated driver, and makes the one call fail that FAILING names. */

int FAILING(void) { return 999; }
