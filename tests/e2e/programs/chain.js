// Known work for Node.js: chain.js CPU_SECONDS. Run it with --no-turbo-inlining.
function leaf(rounds) {
  let total = 0;
  for (let i = 0; i < rounds; i++) total = (total * 31 + i) | 0;
  return total;
}

function middle(rounds) {
  return leaf(rounds) + 1;
}

function outer(seconds) {
  while (process.cpuUsage().user < seconds * 1e6) {
    for (let i = 0; i < 1000; i++) middle(2000);
  }
}

outer(Number(process.argv[2]));
