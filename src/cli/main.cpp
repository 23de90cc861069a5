#include "cli/command.h"

int main(int count, char** arguments) { return muster::cli::runCommandLine(count, arguments); }
